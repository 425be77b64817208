// Package stats gives estimates with 95% intervals. It is pure: the same sample gives the same interval.
package stats

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
)

// Estimate is a figure with its 95% interval.
type Estimate struct {
	Value float64 `json:"value"`
	Low   float64 `json:"low"`
	High  float64 `json:"high"`
}

// ExcludesZero reports whether a difference is more than noise.
func (e Estimate) ExcludesZero() bool { return e.Low > 0 || e.High < 0 }

// Within cuts off the part of the interval that cannot be.
func (e Estimate) Within(least, most float64) Estimate {
	return Estimate{e.Value, max(e.Low, least), min(e.High, most)}
}

const z = 1.959964

// critical is the 97.5th percentile of Student's t.
func critical(freedom int) float64 {
	exact := [...]float64{12.7062, 4.3027, 3.1824, 2.7764, 2.5706, 2.4469, 2.3646, 2.3060, 2.2622}
	if freedom <= len(exact) {
		return exact[freedom-1]
	}
	// Fisher's expansion, which from here on is within 0.003.
	n := float64(freedom)
	return z + (math.Pow(z, 3)+z)/(4*n) + (5*math.Pow(z, 5)+16*math.Pow(z, 3)+3*z)/(96*n*n)
}

// Average is the mean of at least one value.
func Average(values []float64) (mean float64) {
	for _, v := range values {
		mean += v
	}
	return mean / float64(len(values))
}

// Mean gives Student's interval for at least two independent values.
func Mean(values []float64) Estimate {
	mean, n, squares := Average(values), float64(len(values)), 0.0
	for _, v := range values {
		squares += (v - mean) * (v - mean)
	}
	margin := critical(len(values)-1) * math.Sqrt(squares/(n-1)/n)
	return Estimate{mean, mean - margin, mean + margin}
}

// Share gives Wilson's interval for scores from 0 to 1. Ten perfect scores do not make it a point.
func Share(scores []float64) Estimate {
	p, n := Average(scores), float64(len(scores))
	centre, margin := p+z*z/(2*n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))
	return Estimate{p, (centre - margin) / (1 + z*z/n), (centre + margin) / (1 + z*z/n)}.Within(0, 1)
}

// ShareDifference is Mean for paired differences of such scores. It counts one more win for each side,
// as Bonett and Price do, so that three wins out of three are not taken for proof.
func ShareDifference(differences []float64) Estimate {
	e := Mean(append(slices.Clip(differences), 1, -1))
	e.Value = Average(differences)
	return Estimate{e.Value, min(e.Low, e.Value), max(e.High, e.Value)}.Within(-1, 1)
}

// Percentile is by nearest rank, of at least one value.
func Percentile[T cmp.Ordered](values []T, percent float64) T {
	return slices.Sorted(slices.Values(values))[rank(len(values), percent)-1]
}

func rank(count int, percent float64) int { return max(1, int(math.Ceil(percent*float64(count)/100))) }

// Shift is one percentile of the same things measured twice.
type Shift struct {
	Percentile float64  `json:"percentile"`
	Before     Estimate `json:"before"`
	After      Estimate `json:"after"`
	Change     Estimate `json:"change"`
}

const resamples = 1000

// Shifts bootstraps percentiles of at least one pair of values. Pairs are drawn whole, so Change is tighter than Before and After suggest.
func Shifts(before, after []float64, percents ...float64) []Shift {
	sides := [2]ordered{order(before), order(after)}
	drawn := make([][3][]float64, len(percents))
	random, times := rand.New(rand.NewPCG(1, 1)), make([]int, len(before))
	for range resamples {
		clear(times)
		for range times {
			times[random.IntN(len(times))]++
		}
		for i, percent := range percents {
			was, is := sides[0].percentile(times, percent), sides[1].percentile(times, percent)
			for j, value := range [3]float64{was, is, is - was} {
				drawn[i][j] = append(drawn[i][j], value)
			}
		}
	}
	around := func(value float64, drawn []float64) Estimate {
		return Estimate{value, Percentile(drawn, 2.5), Percentile(drawn, 97.5)}
	}
	shifts := make([]Shift, len(percents))
	for i, percent := range percents {
		was, is := Percentile(before, percent), Percentile(after, percent)
		shifts[i] = Shift{percent, around(was, drawn[i][0]), around(is, drawn[i][1]), around(is-was, drawn[i][2])}
	}
	return shifts
}

// ordered lets a resample be a count for each value, which needs no sort of its own.
type ordered struct {
	values []float64
	rising []int
}

func order(values []float64) ordered {
	rising := make([]int, len(values))
	for i := range rising {
		rising[i] = i
	}
	slices.SortFunc(rising, func(a, b int) int { return cmp.Compare(values[a], values[b]) })
	return ordered{values, rising}
}

func (o ordered) percentile(times []int, percent float64) float64 {
	place := 0
	for left := rank(len(times), percent); left > times[o.rising[place]]; place++ {
		left -= times[o.rising[place]]
	}
	return o.values[o.rising[place]]
}
