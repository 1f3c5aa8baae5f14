package fairshare

import (
	"cmp"
	"fmt"
	"math"
	"time"
)

const (
	defaultWindow    = 7 * 24 * time.Hour
	defaultStep      = 5 * time.Minute
	defaultHalfLives = 10
	maxHalfLives     = 20 // Keeps decay weights within 64 bits; older usage weighs under a millionth.
	maxSteps         = 1 << 16
	maxStep          = 24 * time.Hour // Keeps maxSteps steps within a time.Duration.
	newPoolCredit    = 8 * time.Hour
)

// Config says how long usage is remembered. The zero value is a sliding window
// of 7 days that moves every 5 minutes.
type Config struct {
	// Window is how far back the books reach: a whole number of steps, at most
	// 65,536. The default is 7 days, or ten half-lives if HalfLife is set. A
	// window of more than twenty half-lives is cut to twenty.
	Window time.Duration `json:"window,omitempty"`

	// Step is how far the window moves at a time: a whole number of
	// milliseconds, at most a day. Steps are counted from the epoch. The default
	// is 5 minutes.
	Step time.Duration `json:"step,omitempty"`

	// HalfLife, if not zero, makes usage and entitlement fade exponentially
	// within the window. It is a whole number of steps, at most 65,536.
	HalfLife time.Duration `json:"half_life,omitempty"`
}

// withDefaults returns the settings that take effect.
func (c Config) withDefaults() (Config, error) {
	c.Step = cmp.Or(c.Step, defaultStep)
	if c.Step < 0 || c.Step%time.Millisecond != 0 || c.Step > maxStep {
		return c, fmt.Errorf("fairshare: step %v is not a whole number of milliseconds from 1ms to %v", c.Step, maxStep)
	}
	if err := c.checkSteps("half-life", c.HalfLife); err != nil {
		return c, err
	}
	if c.HalfLife > 0 {
		halfLife := int64(c.HalfLife / c.Step)
		if c.Window == 0 {
			c.Window = c.Step * time.Duration(min(defaultHalfLives*halfLife, maxSteps))
		} else if int64(c.Window/c.Step) > maxHalfLives*halfLife {
			c.Window = maxHalfLives * c.HalfLife
		}
	}
	c.Window = cmp.Or(c.Window, defaultWindow)
	return c, c.checkSteps("window", c.Window)
}

func (c Config) checkSteps(what string, d time.Duration) error {
	switch {
	case d < 0:
		return fmt.Errorf("fairshare: %s %v is negative", what, d)
	case d%c.Step != 0:
		return fmt.Errorf("fairshare: %s %v is not a multiple of the step, %v", what, d, c.Step)
	case d/c.Step > maxSteps:
		return fmt.Errorf("fairshare: %s %v is more than %d steps of %v", what, d, maxSteps, c.Step)
	}
	return nil
}

// credit is the least time for which a share counts as having been held. It is
// shortened for short memories, so that it never binds in a settled pool.
func (c Config) credit() time.Duration {
	return min(newPoolCredit, c.Window/2, cmp.Or(c.HalfLife, c.Window)/2)
}

// The range of a time.Duration, in milliseconds.
const (
	maxTime = math.MaxInt64 / int64(time.Millisecond)
	minTime = -maxTime
)

// millis rounds towards the past, so that times on both sides of the epoch
// behave alike.
func millis(d time.Duration) int64 {
	return max(floorDiv(int64(d), int64(time.Millisecond)), minTime)
}

func duration(ms int64) time.Duration { return time.Duration(min(ms, maxTime)) * time.Millisecond }
