package ui

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/dizgin/dizgin/internal/money"
)

// None stands for a figure that does not exist, such as a share of nothing.
const None = "–"

type integer interface{ ~int | ~int32 | ~int64 }

// Count writes a number in full: 12,345.
func Count[N integer](n N) string { return humanize.Comma(int64(n)) }

// Plural counts a noun: "1 run", "1,204 runs", "2 switches".
func Plural[N integer](n N, noun string) string { return english.Plural(int(n), noun, "") }

// Tokens writes a number in full below 10,000 and to three digits above: 9,400, 14.2k, 6.8M.
func Tokens[N integer](n N) string {
	if n < 10_000 {
		return Count(n)
	}
	value := float64(n) / 1000
	for _, unit := range []string{"k", "M", "B"} {
		if value < 999.5 {
			return strconv.FormatFloat(value, 'g', 3, 64) + unit
		}
		value /= 1000
	}
	return humanize.FtoaWithDigits(value, 2) + "T"
}

// Dollars writes micro-dollars, for a Budget's Format.
func Dollars(micros int64) string { return money.Micros(micros).String() }

// Millis writes milliseconds as a Duration.
func Millis(ms int64) string { return Duration(time.Duration(ms) * time.Millisecond) }

// Duration keeps the two largest units: 840ms, 2.4s, 37m 12s, 8h, 3d 4h.
func Duration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d <= 0:
		return "0s"
	case d < time.Millisecond:
		return "<1ms"
	case d < time.Second:
		return fmt.Sprintf("%dms", d.Milliseconds())
	case d < time.Minute:
		return humanize.FtoaWithDigits(d.Seconds(), 1) + "s"
	case d < time.Hour:
		return twoUnits(d/time.Minute, "m", d%time.Minute/time.Second, "s")
	case d < day:
		return twoUnits(d/time.Hour, "h", d%time.Hour/time.Minute, "m")
	}
	return twoUnits(d/day, "d", d%day/time.Hour, "h")
}

func twoUnits(large time.Duration, largeUnit string, small time.Duration, smallUnit string) string {
	if small == 0 {
		return fmt.Sprintf("%d%s", large, largeUnit)
	}
	return fmt.Sprintf("%d%s %d%s", large, largeUnit, small, smallUnit)
}

// Percent writes a ratio. It never rounds a little down to 0% or nearly all up to 100%; 0/0 is None.
func Percent(ratio float64) string {
	switch {
	case math.IsNaN(ratio) || math.IsInf(ratio, 0):
		return None
	case ratio > 0 && ratio < 0.001:
		return "<0.1%"
	case ratio > 0.999 && ratio < 1:
		return ">99.9%"
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", 100*ratio), ".0") + "%"
}

// Moment writes a time in full. Pages use UTC throughout, as budgets do.
func Moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

// Words turns one of our own codes into a label: "no_progress" becomes "No progress".
func Words(code string) string {
	if code == "" {
		return ""
	}
	return strings.ToUpper(code[:1]) + strings.ReplaceAll(code[1:], "_", " ")
}
