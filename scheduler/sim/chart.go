package sim

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// The plot's size, in the units of the page's viewBox.
const plotWidth, plotHeight = 900.0, 240.0

// chart is the stacked plot of GPUs in use.
type chart struct {
	Name     string
	Bands    []band // From the top of the stack, as they are painted.
	Legend   []band
	Capacity string // A path.
	WarmUp   float64
	X, Y     []tick
}

type band struct{ Name, Class, Path string }

type tick struct {
	At    float64
	Label string
}

// colours numbers the bands of a timeline. A group keeps the number, and so the
// colour and the place in the stack, that it has in the first; others take those
// left over. Unbudgeted work comes last.
func (t *timeline) colours(first *timeline) []int {
	groups, known := t.bands[:len(t.bands)-1], first.bands[:len(first.bands)-1]
	numbers := make([]int, len(groups))
	for i, name := range groups {
		numbers[i] = slices.Index(known, name)
	}
	// Those that the first does not use either are taken before the others.
	free := len(known)
	for i := range numbers {
		for ; numbers[i] < 0; free++ {
			if !slices.Contains(numbers, free%maxBands) {
				numbers[i] = free % maxBands
			}
		}
	}
	return append(numbers, maxBands)
}

// chart draws a report in the colours of the first on its page.
func (r *Report) chart(first *Report) *chart {
	t := r.timeline
	if t == nil || len(t.slots) == 0 {
		return nil
	}
	x := func(seconds float64) float64 { return round(plotWidth*min(seconds/r.EndS, 1), 1) }
	y := func(gpus float64) float64 { return round(plotHeight*(1-gpus/float64(r.GPUs)), 1) }
	steps := func(gpuSeconds func(slot) float64) string {
		var path strings.Builder
		for i, s := range t.slots {
			from := float64(i) * t.width.Seconds()
			to := min(from+t.width.Seconds(), r.EndS)
			fmt.Fprintf(&path, "V%gH%g", y(gpuSeconds(s)/(to-from)), x(to))
		}
		return path.String()
	}

	c := &chart{Name: r.Name, WarmUp: x(r.MeasuredFromS), Capacity: "M0 0" + steps(func(s slot) float64 { return s.capacity })}
	colours := t.colours(cmp.Or(first.timeline, t))
	var stacked []int
	for _, colour := range slices.Sorted(slices.Values(colours)) {
		i := slices.Index(colours, colour)
		b := band{Name: t.bands[i], Class: fmt.Sprint("c", colour)}
		if colour == maxBands {
			b.Class = "spare"
		}
		stacked = append(stacked, i)
		b.Path = fmt.Sprintf("M0 %g%sV%[1]gZ", plotHeight, steps(func(s slot) (sum float64) {
			for _, below := range stacked {
				sum += s.bands[below]
			}
			return sum
		}))
		c.Legend = append(c.Legend, b)
	}
	c.Bands = slices.Clone(c.Legend)
	slices.Reverse(c.Bands)

	parts := min(4, r.GPUs)
	for i := range parts + 1 {
		gpus := r.GPUs * i / parts
		c.Y = append(c.Y, tick{y(float64(gpus)), commas(gpus)})
	}
	step := tickStep(r.EndS)
	for at := time.Duration(0); at.Seconds() <= r.EndS; at += step {
		c.X = append(c.X, tick{x(at.Seconds()), r.tickLabel(at, step)})
	}
	return c
}

// tickStep is a round time that cuts the axis into at most nine parts.
func tickStep(seconds float64) time.Duration {
	var step time.Duration
	for _, step = range []time.Duration{time.Minute, 5 * time.Minute, 15 * time.Minute, time.Hour, 3 * time.Hour, 12 * time.Hour, day, 2 * day, week} {
		if seconds <= 9*step.Seconds() {
			return step
		}
	}
	for seconds > 9*step.Seconds() {
		step *= 2
	}
	return step
}

func (r *Report) tickLabel(at, step time.Duration) string {
	switch {
	case !r.Epoch.IsZero() && step >= day:
		return r.Epoch.Add(at).Format(time.DateOnly)
	case !r.Epoch.IsZero():
		return r.Epoch.Add(at).Format("Jan 2 15:04")
	case step >= day:
		return fmt.Sprintf("day %d", at/day)
	case step >= time.Hour:
		return fmt.Sprintf("%d h", at/time.Hour)
	}
	return fmt.Sprintf("%d min", at/time.Minute)
}
