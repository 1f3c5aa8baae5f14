package sim

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// none stands for a figure that had nothing to measure.
const none = "-"

// commas writes a whole number with its thousands set apart.
func commas[N int | float64](n N) string {
	s := strconv.FormatFloat(math.Round(float64(n)), 'f', 0, 64)
	for i := len(s) - 3; i > 0; i -= 3 {
		s = s[:i] + "," + s[i:]
	}
	return s
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return commas(n) + " " + noun + "s"
}

// span writes seconds in the unit that suits them.
func span(seconds float64) string {
	switch {
	case seconds < 120:
		return fmt.Sprintf("%.0f s", seconds)
	case seconds < 2*3600:
		return fmt.Sprintf("%.0f min", seconds/60)
	case seconds < 2*86400:
		return strconv.FormatFloat(round(seconds/3600, 1), 'f', -1, 64) + " h"
	}
	return strconv.FormatFloat(round(seconds/86400, 1), 'f', -1, 64) + " days"
}

func hours(h float64) string { return span(h * 3600) }

func pct(p float64) string { return fmt.Sprintf("%.1f%%", p) }

func times(x float64) string { return fmt.Sprintf("%.2fx", x) }

// gpuHours keeps a decimal where a whole number would say too little.
func gpuHours(h float64) string {
	if h < 10 {
		return strconv.FormatFloat(round(h, 1), 'f', -1, 64)
	}
	return commas(h)
}

func orNone(x *float64, format func(float64) string) string {
	if x == nil {
		return none
	}
	return format(*x)
}

// printable keeps a user's text from steering a terminal.
func printable(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(s)
	}
	return s
}

// moment writes a time of the simulation.
func (r *Report) moment(seconds float64) string {
	t := time.Duration(seconds * float64(time.Second))
	if !r.Epoch.IsZero() {
		return r.Epoch.Add(t).Format("2006-01-02 15:04")
	}
	return fmt.Sprintf("day %d, %02d:%02d", t/day, t%day/time.Hour, t%time.Hour/time.Minute)
}
