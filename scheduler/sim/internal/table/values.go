package table

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/allot-sched/allot/internal/timetext"
)

// decimalMarks is the evidence for what 1,234 and 1.234 mean in a file.
type decimalMarks struct {
	comma, point                 bool // some number can only have that as its decimal mark
	doubtfulComma, doubtfulPoint cell // the first like 1,234, and like 1.234
}

var (
	plainNumber   = regexp.MustCompile(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	commaDecimal  = regexp.MustCompile(`^[+-]?(\d+|\d{1,3}([. '\x{a0}\x{202f}]\d{3})+),\d+([eE][+-]?\d+)?$`)
	groupedNumber = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}([, '\x{a0}\x{202f}]\d{3})+(\.\d+)?$`)
	pointGrouped  = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}(\.\d{3}){2,}$`)
	doubtful      = regexp.MustCompile(`^[+-]?[1-9]\d{0,2}[.,]\d{3}$`)
	ungroup       = strings.NewReplacer(",", "", " ", "", "'", "", "\u00a0", "", "\u202f", "")
	clockSpan     = regexp.MustCompile(`^(?:(\d{1,5})(?:-| days?,? ))?(\d{1,6}):([0-5]\d):([0-5]\d(?:\.\d+)?)$`)
)

// number reads a cell in any of the ways that spreadsheets write numbers.
func (r *Reader) number(c Column) (float64, bool) {
	s := r.Text(c)
	switch {
	case s == "":
		return 0, false
	case strings.TrimLeft(s, "0123456789") == "":
	case doubtful.MatchString(s):
		first := &r.marks.doubtfulPoint
		if strings.Contains(s, ",") {
			first = &r.marks.doubtfulComma
		}
		if first.line == 0 {
			*first = r.cell(c)
		}
		if r.delimiter == ',' {
			s = ungroup.Replace(s)
		} else {
			s = strings.Replace(s, ",", ".", 1)
		}
	case plainNumber.MatchString(s):
		r.marks.point = r.marks.point || strings.Contains(s, ".")
	case groupedNumber.MatchString(s) && strings.ContainsAny(s, " '\u00a0\u202f") != strings.Contains(s, ","):
		s = ungroup.Replace(s)
	case pointGrouped.MatchString(s):
		r.marks.comma = true
		s = strings.ReplaceAll(s, ".", "")
	case commaDecimal.MatchString(s):
		r.marks.comma = true
		whole, fraction, _ := strings.Cut(s, ",")
		s = ungroup.Replace(strings.ReplaceAll(whole, ".", "")) + "." + fraction
	default:
		return 0, false
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil || errors.Is(err, strconv.ErrRange)
}

// checkDecimalMarks refuses a reading of 1,234 or 1.234 that the rest of the
// file does not bear out.
func (r *Reader) checkDecimalMarks() {
	why := errors.New("the mark could be decimal or separate thousands; write numbers like 1234.5")
	m := r.marks
	if readAsDecimal := r.delimiter != ','; m.doubtfulComma.line > 0 && m.comma != readAsDecimal {
		r.failCell(m.doubtfulComma, why)
	}
	if m.doubtfulPoint.line > 0 && (m.comma || !m.point && r.delimiter != ',') {
		r.failCell(m.doubtfulPoint, why)
	}
}

// Count reads a whole number from zero to a billion.
func (r *Reader) Count(c Column) int {
	n, ok := r.number(c)
	if !ok || n < 0 || n > 1e9 || n != math.Trunc(n) {
		r.Fail(c, errors.New("want a whole number from 0 to 1,000,000,000"))
		return 0
	}
	return int(n)
}

// Span reads a length of time: seconds, [days-]hours:minutes:seconds, or a
// form like 1h30m.
func (r *Reader) Span(c Column) time.Duration {
	d, err := r.span(c)
	if err != nil {
		r.Fail(c, err)
	}
	return d
}

func (r *Reader) span(c Column) (time.Duration, error) {
	if n, ok := r.number(c); ok {
		return timetext.Seconds(n)
	}
	parts := clockSpan.FindStringSubmatch(r.Text(c))
	if parts == nil {
		return timetext.Duration(r.Text(c))
	}
	var seconds float64
	for i, unit := range []float64{86400, 3600, 60, 1} {
		n, _ := strconv.ParseFloat(parts[i+1], 64) // Zero for absent days.
		seconds += n * unit
	}
	return timetext.Seconds(seconds)
}

// Bool reads a yes or a no.
func (r *Reader) Bool(c Column) bool {
	switch strings.ToLower(r.Text(c)) {
	case "true", "t", "yes", "y", "1", "1.0", "wahr", "vrai", "verdadero":
		return true
	case "false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso":
	default:
		r.Fail(c, errors.New("want true or false"))
	}
	return false
}
