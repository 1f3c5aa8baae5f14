package topocmd

import (
	"time"

	"github.com/allot-sched/allot/internal/timetext"
)

// span is a flag for a length of time that, unlike Go's own, may be in days.
type span time.Duration

func newSpan(d *time.Duration, byDefault time.Duration) *span {
	*d = byDefault
	return (*span)(d)
}

func (s *span) Set(text string) error {
	d, err := timetext.Duration(text)
	*s = span(d)
	return err
}

func (s *span) String() string { return timetext.Format(time.Duration(*s)) }
func (s *span) Type() string   { return "duration" }
