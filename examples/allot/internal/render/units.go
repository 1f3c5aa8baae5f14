package render

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Span writes a length of time in its two largest units, such as 3h05m.
func Span(d time.Duration) string {
	s := int64(max(d, 0).Round(time.Second) / time.Second)
	two := func(big int64, bigUnit string, small int64, smallUnit string) string {
		if small == 0 {
			return fmt.Sprintf("%d%s", big, bigUnit)
		}
		return fmt.Sprintf("%d%s%02d%s", big, bigUnit, small, smallUnit)
	}
	switch {
	case s < 60:
		return fmt.Sprintf("%ds", s)
	case s < 3600:
		return two(s/60, "m", s%60, "s")
	case s < 86400:
		return two(s/3600, "h", s/60%60, "m")
	default:
		return two(s/86400, "d", s/3600%24, "h")
	}
}

// Moment writes a local time, or nothing for the zero time.
func Moment(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// Number writes n with at most so many decimals, and no trailing zero.
func Number(n float64, decimals int) string {
	scale := math.Pow10(decimals)
	if n = math.Round(n*scale) / scale; n == 0 {
		return "0" // Never "-0".
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

// Bytes writes a size in powers of 1,024, such as 1.5T.
func Bytes(n int64) string {
	size, units := float64(n), "BKMGTP"
	for size >= 1024 && len(units) > 1 {
		size, units = size/1024, units[1:]
	}
	return Number(size, 1) + units[:1]
}

// Ranges writes ascending numbers like 0-3,7.
func Ranges(numbers []int) string {
	var parts []string
	for i := 0; i < len(numbers); i++ {
		first := i
		for i+1 < len(numbers) && numbers[i+1] == numbers[i]+1 {
			i++
		}
		part := strconv.Itoa(numbers[first])
		if i > first {
			part += "-" + strconv.Itoa(numbers[i])
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ",")
}

// Count writes a number and its noun.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
