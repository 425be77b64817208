package cost

import (
	"errors"
	"time"
)

// Day is a UTC day, counted from 1970-01-01. As text it is "2027-01-31".
type Day int64

const dayMs = 24 * 60 * 60 * 1000

// DayOf gives the day that a time falls in.
func DayOf(t time.Time) Day { return dayAt(t.UnixMilli()) }

func dayAt(ms int64) Day { return Day(ms / dayMs) }

// Start is the day's first instant.
func (d Day) Start() time.Time { return time.UnixMilli(int64(d) * dayMs).UTC() }

func (d Day) String() string { return d.Start().Format(time.DateOnly) }

// Month is the first day of the day's month.
func (d Day) Month() Day { return d - Day(d.Start().Day()-1) }

// NextMonth is the first day of the month after.
func (d Day) NextMonth() Day { return (d.Month() + 31).Month() }

// Days is a range that includes both its ends. A zero end is open.
type Days struct{ From, To Day }

// ParseDays reads the ends of a range, each empty, a date or an RFC 3339 time. A time stands for the day
// that it falls in, except that a range which ends at midnight does not include the day that begins then.
func ParseDays(from, to string) (days Days, err error) {
	parse := func(text string, back time.Duration) (Day, error) {
		if text == "" {
			return 0, nil
		}
		at, err := time.Parse(time.DateOnly, text)
		if err != nil {
			at, err = time.Parse(time.RFC3339, text)
			at = at.Add(-back)
		}
		if err != nil {
			return 0, invalid("%q is not a date. Write it like 2027-01-31.", text)
		}
		return max(DayOf(at), 1), nil
	}
	var fromErr, toErr error
	days.From, fromErr = parse(from, 0)
	days.To, toErr = parse(to, time.Millisecond)
	if err = errors.Join(fromErr, toErr); err == nil && days.To != 0 && days.To < days.From {
		err = invalid("The range ends on %s, before it begins on %s. Swap from and to.", days.To, days.From)
	}
	return days, err
}

// Before is the range of the same length that ends where this one begins. Neither end may be open.
func (d Days) Before() Days { return Days{max(1, 2*d.From-d.To-1), max(1, d.From-1)} }

// Length counts the days of a range with no open end.
func (d Days) Length() int { return int(d.To-d.From) + 1 }
