package cost

import (
	"slices"

	"github.com/dizgin/dizgin/internal/money"
)

// Figures is everything known of one group. Spend counts on the day of its call, and a task,
// with all that it cost, on the day that it began.
type Figures struct {
	Tasks        int64 `json:"tasks" doc:"Tasks that began in the range; by model, step or tool, those that used it."`
	Succeeded    int64 `json:"succeeded"`
	Unsuccessful int64 `json:"unsuccessful" doc:"Stopped, failed or cancelled."`
	Unknown      int64 `json:"unknown" doc:"Guarded runs that went quiet without an outcome."`
	Open         int64 `json:"open" doc:"Not over yet."`
	Reviewed     int64 `json:"reviewed" doc:"Tasks that asked a person at least once."`

	Cost         money.Micros `json:"cost_micros"`
	Estimated    money.Micros `json:"estimated_micros" doc:"The part of the cost that is an estimate, for want of reported usage."`
	InputTokens  int64        `json:"input_tokens"`
	CachedTokens int64        `json:"cached_tokens" doc:"The part of the input that was read from the provider's cache."`
	OutputTokens int64        `json:"output_tokens"`

	WastedTokens     int64        `json:"wasted_tokens" doc:"Those of model calls in loops."`
	Wasted           money.Micros `json:"wasted_micros" doc:"Spent on model calls in loops."`
	RetryCost        money.Micros `json:"retry_micros" doc:"Spent on attempts that brought no answer."`
	DuplicateCost    money.Micros `json:"duplicate_micros" doc:"Spent on reads that the task had already made."`
	UnsuccessfulCost money.Micros `json:"unsuccessful_micros" doc:"The rest of what unsuccessful tasks spent. No call is in two of these four."`

	ModelCalls     int64 `json:"model_calls"`
	ToolCalls      int64 `json:"tool_calls"`
	FailedCalls    int64 `json:"failed_calls"`
	DuplicateCalls int64 `json:"duplicate_calls"`
	CacheHits      int64 `json:"cache_hits" doc:"Tool calls answered from the run's memory."`

	PerTask    *Amounts `json:"per_task,omitempty" doc:"Absent without tasks."`
	PerSuccess *Amounts `json:"per_success,omitempty" doc:"Its mean is the cost of all tasks with a known outcome, over the successes. Its percentiles are the successes' own."`
	RunTime    *Times   `json:"run_ms,omitempty" doc:"Working time of whole tasks that are over. Absent by model, step or tool."`
	CallTime   *Times   `json:"call_ms,omitempty" doc:"Time of answered calls. Only by model, step or tool."`
}

// Amounts describes what tasks cost. The mean is exact and percentiles are within 1.6%.
type Amounts struct {
	Mean money.Micros `json:"mean_micros"`
	P50  money.Micros `json:"p50_micros"`
	P95  money.Micros `json:"p95_micros"`
}

// Times are percentiles in milliseconds, within 1.6%.
type Times struct {
	P50 int64 `json:"p50"`
	P95 int64 `json:"p95"`
	P99 int64 `json:"p99"`
}

// Waste is the sum of the four causes.
func (f Figures) Waste() money.Micros {
	return f.Wasted + f.RetryCost + f.DuplicateCost + f.UnsuccessfulCost
}

// WasteShare and the rates below are NaN where there is nothing to take a share of.
func (f Figures) WasteShare() float64 { return float64(f.Waste()) / float64(f.Cost) }

// EstimatedShare is the part of the cost that no provider reported.
func (f Figures) EstimatedShare() float64 { return float64(f.Estimated) / float64(f.Cost) }

// SuccessRate is among the tasks with a known outcome.
func (f Figures) SuccessRate() float64 {
	return float64(f.Succeeded) / float64(f.Succeeded+f.Unsuccessful)
}

// ReviewRate is the share of tasks that asked a person.
func (f Figures) ReviewRate() float64 { return float64(f.Reviewed) / float64(f.Tasks) }

// DuplicateRate is the share of tool calls that repeated a read of the same task.
func (f Figures) DuplicateRate() float64 { return float64(f.DuplicateCalls) / float64(f.ToolCalls) }

func (c *cell) figures(of cut) Figures {
	s := &c.sums
	f := Figures{
		Succeeded: s[succeededTasks], Unsuccessful: s[unsuccessfulTasks], Unknown: s[unknownTasks], Open: s[openTasks], Reviewed: s[reviewedTasks],
		Cost: money.Micros(s[spent]), Estimated: money.Micros(s[estimatedCost]),
		InputTokens: s[inputTokens], CachedTokens: s[cachedTokens], OutputTokens: s[outputTokens],
		WastedTokens: s[loopTokens], Wasted: money.Micros(s[loopCost]), RetryCost: money.Micros(s[retryCost]),
		DuplicateCost: money.Micros(s[duplicateCost]), UnsuccessfulCost: money.Micros(s[unsuccessfulCost]),
		ModelCalls: s[modelCalls], ToolCalls: s[toolCalls], FailedCalls: s[failedCalls], DuplicateCalls: s[duplicateCalls], CacheHits: s[cacheHits],
	}
	f.Tasks = f.Succeeded + f.Unsuccessful + f.Unknown + f.Open
	all := slices.Clone(c.spread[successCosts])
	all.merge(c.spread[otherCosts])
	f.PerTask, f.PerSuccess = amountsOf(all, 0), amountsOf(c.spread[successCosts], s[unsuccessfulTaskCost])
	took := c.spread[times]
	if count, _ := took.total(); count > 0 {
		percentiles := &Times{took.percentile(50), took.percentile(95), took.percentile(99)}
		if of == whole {
			f.RunTime = percentiles
		} else {
			f.CallTime = percentiles
		}
	}
	return f
}

func amountsOf(h histogram, overhead int64) *Amounts {
	count, sum := h.total()
	if count <= 0 {
		return nil
	}
	return &Amounts{money.Micros(divide(sum+overhead, count)), money.Micros(h.percentile(50)), money.Micros(h.percentile(95))}
}
