package ui

import (
	"math"
	"time"

	"github.com/a-h/templ"

	"github.com/dizgin/dizgin/internal/money"
)

// TimeSeries is one or more series of dollars over the same days.
type TimeSeries struct {
	ID, Label string
	Bars      bool // stacked bars instead of lines
	Points    []Point
	Series    []Series
}

// Point is a UTC day on the axis. Points ascend, and leave no day out.
type Point struct {
	At  time.Time
	URL string // the runs behind it
}

// Series has one value per Point; NaN leaves a gap. With no Tone it takes the next colour in turn.
type Series struct {
	Name   string
	Values []float64
	Tone   Tone
}

// seriesTones leaves amber and red for last, since elsewhere they mean waste and failure.
var seriesTones = []Tone{Accent, Teal, Hold, Good, Neutral, Info, Warn, Bad}

func (c TimeSeries) tone(series int) Tone {
	if chosen := c.Series[series].Tone; chosen != Neutral {
		return chosen
	}
	return seriesTones[series%len(seriesTones)]
}

func (s Series) value(point int) (value float64, known bool) {
	if point >= len(s.Values) || math.IsNaN(s.Values[point]) || math.IsInf(s.Values[point], 0) {
		return 0, false
	}
	return s.Values[point], true
}

func (s Series) text(point int) string {
	if value, known := s.value(point); known {
		return money.FromUSD(value).String()
	}
	return None
}

func (p Point) label() string { return p.At.UTC().Format("Mon, Jan 2") }

func (c TimeSeries) columns() []Column {
	columns := []Column{{Label: "Day", Grow: true}}
	for _, s := range c.Series {
		columns = append(columns, Column{Label: s.Name, Numeric: true})
	}
	return columns
}

// forScript is what js/chart.js reads.
func (c TimeSeries) forScript() map[string]any {
	count := len(c.Points)
	times, labels, links := make([]int64, count), make([]string, count), make([]templ.SafeURL, count)
	for i, p := range c.Points {
		times[i], labels[i], links[i] = p.At.Unix(), p.label(), templ.URL(p.URL)
	}
	series := make([]map[string]any, len(c.Series))
	for i, s := range c.Series {
		values, texts := make([]any, count), make([]string, count)
		for point := range count {
			texts[point] = s.text(point)
			if value, known := s.value(point); known {
				values[point] = value
			}
		}
		series[i] = map[string]any{"name": s.Name, "tone": c.tone(i).String(), "values": values, "texts": texts}
	}
	return map[string]any{"bars": c.Bars, "times": times, "labels": labels, "links": links, "series": series}
}
