package server

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/dgraph-io/ristretto/v2"

	"github.com/allot-sched/allot/examples/allot/internal/api"
)

const (
	// cacheBytes is the size of each cache.
	cacheBytes = 16 << 20
	// cacheLife is the longest that any key is asked for. Without it a cache would
	// fill with dead answers, and refuse live ones in favour of those once popular.
	cacheLife = 5 * time.Second
)

// caches hold answers that can always be worked out again. Their keys name the
// state that they came from, so nothing is ever invalidated.
type caches struct {
	reasons *ristretto.Cache[string, *api.Why]
	reports *ristretto.Cache[string, json.RawMessage]
}

func newCache[V any](items int64) (*ristretto.Cache[string, V], error) {
	return ristretto.NewCache(&ristretto.Config[string, V]{NumCounters: 10 * items, MaxCost: cacheBytes, BufferItems: 64, Metrics: true})
}

func newCaches() (c *caches, err error) {
	c = &caches{}
	if c.reasons, err = newCache[*api.Why](40_000); err != nil {
		return nil, err
	}
	if c.reports, err = newCache[json.RawMessage](1000); err != nil {
		c.reasons.Close()
		return nil, err
	}
	return c, nil
}

func (c *caches) close() {
	c.reasons.Close()
	c.reports.Close()
}

// version names the call's view. Answers also change as time passes, so it does
// too, in steps.
func (c *call) version(step time.Duration) string {
	return fmt.Sprintf("%d/%d/%d/", c.term.Epoch(), c.view.Seq, int64(c.view.Now/step))
}

// cached returns the report under key, as JSON, and makes it if need be.
func cached[T any](c *call, key string, build func() (T, error)) (json.RawMessage, error) {
	if text, ok := c.caches.reports.Get(key); ok {
		return text, nil
	}
	report, err := build()
	if err != nil {
		return nil, err
	}
	text := encode(report)
	c.caches.reports.SetWithTTL(key, text, int64(len(text)), cacheLife)
	return text, nil
}
