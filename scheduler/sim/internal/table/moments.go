package table

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/allot-sched/allot/internal/timetext"
)

// A number of seconds in this range is a Unix time, from 2001 to 2100: as an
// offset it would be far past [timetext.Longest].
const firstUnixTime, lastUnixTime = 1e9, 4102444800

var slashDate = regexp.MustCompile(`^(\d{1,2})[/-](\d{1,2})[/-](\d{4}|\d{2}\b)(.*)$`)

// Moments collects the points in time of a file, which must be all offsets or
// all dates. Whether 01/02/2026 is in January is settled by the other dates.
type Moments struct {
	r      *Reader
	parser timetext.DateParser
	// Microseconds, as offsets or Unix times, under each reading of the dates.
	monthFirst, dayFirst []int64

	firstOffset, firstDate, firstDoubt, notMonthFirst, notDayFirst cell
}

// Moments returns an empty collection.
func (r *Reader) Moments() *Moments { return &Moments{r: r} }

// Add reads a cell of the current row.
func (m *Moments) Add(c Column) {
	monthFirst, dayFirst, isDate, err := m.read(c)
	if err != nil {
		m.r.Fail(c, err)
	}
	m.monthFirst, m.dayFirst = append(m.monthFirst, monthFirst), append(m.dayFirst, dayFirst)
	same, other := &m.firstOffset, m.firstDate
	if isDate {
		same, other = &m.firstDate, m.firstOffset
	}
	m.note(same, c)
	if other.line > 0 {
		m.r.Fail(c, fmt.Errorf("dates and seconds from the start are mixed: line %d has %.80q", other.line, other.text))
	}
}

func (m *Moments) note(first *cell, c Column) {
	if first.line == 0 {
		*first = m.r.cell(c)
	}
}

func (m *Moments) read(c Column) (monthFirst, dayFirst int64, isDate bool, err error) {
	text := m.r.Text(c)
	if n, ok := m.r.number(c); ok {
		if n >= firstUnixTime && n < lastUnixTime {
			unix := int64(n*1e6 + 0.5)
			return unix, unix, true, nil
		}
		d, err := timetext.Seconds(n)
		return d.Microseconds(), d.Microseconds(), false, err
	}
	if parts := slashDate.FindStringSubmatch(text); parts != nil {
		return m.readBothWays(c, parts[1], parts[2], parts[3], parts[4])
	}
	if m.firstDate.line == 0 {
		if d, err := m.r.span(c); err == nil {
			return d.Microseconds(), d.Microseconds(), false, nil
		}
	}
	t, err := m.parser.Parse(text)
	if err != nil {
		err = errors.New("want seconds, or a date such as 2026-05-01 09:30:00")
	}
	return t.UnixMicro(), t.UnixMicro(), true, err
}

func (m *Moments) readBothWays(c Column, a, b, year, clock string) (monthFirst, dayFirst int64, isDate bool, err error) {
	if len(year) == 2 {
		year = "20" + year
	}
	// Trying the layouts is slow, so look for the clock's with a day that exists.
	if _, err := m.parser.Parse("2000-1-1" + clock); err != nil {
		return 0, 0, true, err
	}
	parse := func(month, day string, ruledOut *cell) int64 {
		if _, err := time.Parse("2006-1-2", year+"-"+month+"-"+day); err != nil {
			m.note(ruledOut, c)
			return 0
		}
		t, _ := m.parser.Parse(year + "-" + month + "-" + day + clock) // Both halves are known to parse.
		return t.UnixMicro()
	}
	monthFirst, dayFirst = parse(a, b, &m.notMonthFirst), parse(b, a, &m.notDayFirst)
	if monthFirst != dayFirst {
		m.note(&m.firstDoubt, c)
	}
	if m.notMonthFirst.line > 0 && m.notDayFirst.line > 0 {
		err = errors.New("no order of day and month fits this and the dates above it; write dates like 2026-05-01")
	}
	return monthFirst, dayFirst, true, err
}

// Resolve returns the moments in the order added, in microseconds: Unix times
// if dated is true, and otherwise offsets.
func (m *Moments) Resolve() (micros []int64, dated bool) {
	if m.looksLikeDays() {
		m.r.failCell(m.firstOffset, errors.New("these look like a spreadsheet's day numbers, not seconds; format the column as dates"))
	}
	if m.notMonthFirst.line > 0 {
		return m.dayFirst, true
	}
	if m.firstDoubt.line > 0 && m.notDayFirst.line == 0 {
		m.r.failCell(m.firstDoubt, errors.New("the day or the month could come first; write dates like 2026-05-01"))
	}
	return m.monthFirst, m.firstDate.line > 0
}

// looksLikeDays reports whether all the offsets could be days since 1900 in our
// own time, and one has more decimals than seconds would be given.
func (m *Moments) looksLikeDays() bool {
	const year2015, year2040 = 42005e6, 51136e6
	fine := slices.ContainsFunc(m.monthFirst, func(micros int64) bool { return micros%1000 != 0 })
	return fine && slices.Min(m.monthFirst) >= year2015 && slices.Max(m.monthFirst) < year2040 && m.firstOffset.line > 0
}
