package simcmd

import (
	"cmp"
	"time"

	"github.com/allot-sched/allot/internal/timetext"
	"github.com/allot-sched/allot/scheduler"
)

// span is a flag that takes seconds, or a time like 1h30m or 7d.
type span struct {
	value time.Duration
	given bool
}

func (s *span) Type() string { return "time" }

func (s *span) String() string {
	if s.value == 0 {
		return ""
	}
	return timetext.Format(s.value)
}

func (s *span) Set(text string) (err error) {
	s.value, err = timetext.Duration(text)
	s.given = true
	return err
}

// setting is the value as package sim takes it, where zero means the default.
func (s *span) setting() time.Duration {
	if !s.given {
		return s.value
	}
	return cmp.Or(s.value, scheduler.Off)
}
