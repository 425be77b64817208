package cost

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/dizgin/dizgin/internal/db"
	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/runs/kernel"
)

// ErrOverdrawn says that others took the room that a reservation was decided on. Decide again.
var ErrOverdrawn = errors.New("the tenant's balance changed")

type amounts struct{ spent, reserved money.Micros }

func (a amounts) plus(b amounts) amounts { return amounts{a.spent + b.spent, a.reserved + b.reserved} }

// standing is a tenant's balance as this node last saw it. It only guides decisions; the commit checks the rows.
type standing struct {
	day          string
	today, month amounts
	seen         time.Time
}

// sharedFreshness is how long a standing is trusted where other nodes move the balance too.
const sharedFreshness = 100 * time.Millisecond

func monthOf(day string) string { return day[:len("2006-01")] }

// Balances gives the budgets that apply to a tenant on a day.
func (l *Ledger) Balances(ctx context.Context, tenant, day string) ([]kernel.Balance, error) {
	l.mu.Lock()
	s := l.known[tenant]
	l.mu.Unlock()
	if s.day != day || l.db.Shared() && time.Since(s.seen) > sharedFreshness {
		fresh, err := readStanding(ctx, l.db, tenant, day)
		if err != nil {
			return nil, err
		}
		l.mu.Lock()
		// A commit that finished meanwhile knows better than this read.
		if l.known[tenant] == s {
			l.known[tenant] = fresh
		}
		l.mu.Unlock()
		s = fresh
	}
	return s.balances(l.budget(tenant)), nil
}

func (s standing) balances(budget Budget) []kernel.Balance {
	var balances []kernel.Balance
	if budget.PerDay > 0 {
		balances = append(balances, kernel.Balance{Period: s.day, Limit: budget.PerDay, Spent: s.today.spent, Reserved: s.today.reserved})
	}
	if budget.PerMonth > 0 {
		balances = append(balances, kernel.Balance{Period: monthOf(s.day), Limit: budget.PerMonth, Spent: s.month.spent, Reserved: s.month.reserved})
	}
	return balances
}

func (s standing) after(change amounts) standing {
	s.today, s.month = s.today.plus(change), s.month.plus(change)
	return s
}

func (s standing) within(budget Budget) bool {
	return !slices.ContainsFunc(s.balances(budget), func(b kernel.Balance) bool { return b.Spent+b.Reserved > b.Limit })
}

func readStanding(ctx context.Context, q db.Querier, tenant, day string) (standing, error) {
	s := standing{day: day, seen: time.Now()}
	err := q.QueryRow(ctx, `
		SELECT COALESCE(SUM(CASE WHEN day = $2 THEN spent_micros END), 0), COALESCE(SUM(CASE WHEN day = $2 THEN reserved_micros END), 0),
		       COALESCE(SUM(spent_micros), 0), COALESCE(SUM(reserved_micros), 0)
		FROM tenant_days WHERE tenant = $1 AND day > $3 AND day < $4`, tenant, day, monthOf(day), monthOf(day)+".").
		Scan(&s.today.spent, &s.today.reserved, &s.month.spent, &s.month.reserved)
	return s, err
}

type account struct{ tenant, day string }

// move applies a batch's changes to the balances, one statement for each tenant and day, in lock order.
func (l *Ledger) move(ctx context.Context, tx *db.Tx, batch []kernel.Transition) error {
	var totals map[account]amounts
	for _, t := range batch {
		for _, m := range t.Moves {
			if totals == nil {
				totals = map[account]amounts{}
			}
			key := account{t.Tenant, m.Day}
			totals[key] = totals[key].plus(amounts{m.Spent, m.Reserved})
		}
	}
	byLockOrder := func(a, b account) int { return cmp.Or(cmp.Compare(a.tenant, b.tenant), cmp.Compare(a.day, b.day)) }
	for _, key := range slices.SortedFunc(maps.Keys(totals), byLockOrder) {
		if err := l.moveAccount(ctx, tx, key, totals[key], batch); err != nil {
			return err
		}
	}
	return nil
}

func (l *Ledger) moveAccount(ctx context.Context, tx *db.Tx, key account, total amounts, batch []kernel.Transition) error {
	after, budget := standing{day: key.day, seen: time.Now()}, l.budget(key.tenant)
	err := tx.QueryRow(ctx, `
		INSERT INTO tenant_days (tenant, day, spent_micros, reserved_micros) VALUES ($1, $2, $3, $4)
		ON CONFLICT (tenant, day) DO UPDATE SET spent_micros = tenant_days.spent_micros + excluded.spent_micros,
		                                        reserved_micros = tenant_days.reserved_micros + excluded.reserved_micros
		RETURNING spent_micros, reserved_micros`, key.tenant, key.day, int64(total.spent), int64(total.reserved)).
		Scan(&after.today.spent, &after.today.reserved)
	if err == nil && budget.PerMonth > 0 {
		after, err = readStanding(ctx, tx, key.tenant, key.day)
	}
	if err != nil {
		return err
	}
	if !after.within(budget) {
		before := after.after(amounts{-total.spent, -total.reserved})
		if refused := overdrawn(before, budget, key, batch); len(refused) > 0 {
			l.remember(key.tenant, before)
			return refused
		}
	}
	tx.AfterCommit(func() { l.remember(key.tenant, after) })
	return nil
}

// overdrawn picks the transitions whose reservations do not fit, in order of arrival. A settlement is never refused.
func overdrawn(s standing, budget Budget, key account, batch []kernel.Transition) db.Refused {
	refused := db.Refused{}
	for i, t := range batch {
		next := s
		for _, m := range t.Moves {
			if (account{t.Tenant, m.Day}) == key {
				next = next.after(amounts{m.Spent, m.Reserved})
			}
		}
		if t.Reserved && (account{t.Tenant, kernel.Day(t.At)}) == key && !next.within(budget) {
			refused[i] = ErrOverdrawn
		} else {
			s = next
		}
	}
	return refused
}

func (l *Ledger) remember(tenant string, s standing) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.day >= l.known[tenant].day {
		l.known[tenant] = s
	} else {
		delete(l.known, tenant) // An earlier day moved, and with it the month.
	}
}

// Burn is how fast a tenant is using its budgets. A budget of zero is none.
type Burn struct {
	Tenant      string       `json:"tenant"`
	Today       money.Micros `json:"today_micros"`
	DayBudget   money.Micros `json:"day_budget_micros"`
	Month       money.Micros `json:"month_micros" doc:"Spent so far in this UTC month."`
	MonthBudget money.Micros `json:"month_budget_micros"`
	PerDay      money.Micros `json:"per_day_micros" doc:"The pace of today and the seven days before it."`
	Projected   money.Micros `json:"projected_micros" doc:"The month's spend if that pace holds."`
	RunsOutOn   string       `json:"runs_out_on,omitempty" doc:"The day on which that pace uses up the month's budget, if it does."`
}

const paceDays = 7

// Burn reads the same rows as admission does.
func (l *Ledger) Burn(ctx context.Context, tenant string, now time.Time) (Burn, error) {
	type spend struct {
		day    string
		amount money.Micros
	}
	today, budget := DayOf(now), l.budget(tenant)
	days, err := db.All(ctx, l.db, db.Into(func(s *spend) []any {
		return []any{&s.day, &s.amount}
	}), `SELECT day, spent_micros FROM tenant_days WHERE tenant = $1 AND day >= $2 AND day <= $3 ORDER BY day`,
		tenant, min(today.Month(), today-paceDays).String(), today.String())
	b := Burn{Tenant: tenant, DayBudget: budget.PerDay, MonthBudget: budget.PerMonth}
	var recent money.Micros
	for _, s := range days {
		if s.day == today.String() {
			b.Today = s.amount
		}
		if s.day >= today.Month().String() {
			b.Month += s.amount
		}
		if s.day >= (today - paceDays).String() {
			recent += s.amount
		}
	}
	// A new tenant's pace is taken from its first day, and never from less than a whole one.
	since := today - paceDays
	for len(days) > 0 && since.String() < days[0].day {
		since++
	}
	b.PerDay = money.Micros(float64(recent) / max(1, inDays(now.Sub(since.Start()))))
	b.Projected = b.Month + money.Micros(float64(b.PerDay)*inDays(today.NextMonth().Start().Sub(now)))
	if b.MonthBudget > 0 && b.Projected > b.MonthBudget {
		left := float64(max(0, b.MonthBudget-b.Month)) / float64(max(1, b.PerDay))
		b.RunsOutOn = DayOf(now.Add(time.Duration(left * 24 * float64(time.Hour)))).String()
	}
	return b, err
}

func inDays(d time.Duration) float64 { return d.Hours() / 24 }
