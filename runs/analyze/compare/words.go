package compare

import (
	"fmt"
	"math"
	"time"

	"github.com/dizgin/dizgin/internal/money"
	"github.com/dizgin/dizgin/internal/stats"
)

// Label names the measure for people.
func (m Measure) Label() string {
	return map[string]string{Accuracy: "Accuracy", Success: "Success", Cost: "Cost", Time: "Time"}[m.Name]
}

// Text writes a value of the measure.
func (m Measure) Text(value float64) string {
	switch m.Name {
	case Cost:
		return money.Micros(math.Round(value)).String()
	case Time:
		d := time.Duration(value * float64(time.Millisecond))
		if d.Abs() >= time.Second {
			return d.Round(10 * time.Millisecond).String()
		}
		return d.Round(time.Millisecond).String()
	}
	return fmt.Sprintf("%.1f%%", 100*value)
}

// Interval writes "low to high".
func (m Measure) Interval(e stats.Estimate) string {
	if m.Single {
		return "no interval"
	}
	return m.Text(e.Low) + " to " + m.Text(e.High)
}

// Finding completes a sentence that begins with "B".
func (m Measure) Finding() string {
	pick := func(better, worse string) string {
		if m.Better() {
			return better
		}
		return worse
	}
	gap := math.Abs(m.Difference.Value)
	size := m.Text(gap)
	if m.A.Value > 0 {
		size = fmt.Sprintf("%.0f%%", 100*gap/m.A.Value)
	}
	switch m.Name {
	case Accuracy:
		return fmt.Sprintf("is %.0f points %s accurate", 100*gap, pick("more", "less"))
	case Success:
		return fmt.Sprintf("succeeds %.0f points %s often", 100*gap, pick("more", "less"))
	case Cost:
		return fmt.Sprintf("costs %s %s", size, pick("less", "more"))
	}
	return fmt.Sprintf("takes %s %s time", size, pick("less", "more"))
}
