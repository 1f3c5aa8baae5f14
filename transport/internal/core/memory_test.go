package core

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// tightConfig has the least memory that is allowed.
func tightConfig() Config {
	cfg := testConfig()
	cfg.MaxMessage, cfg.MaxMemory, cfg.MaxPeerMemory = 256<<10, 1<<20, 512<<10
	return cfg
}

func TestWaitingRequestsOfManyPeersLeaveRoomToFinishOne(t *testing.T) {
	n, server, clients := rack(t, 8, tightConfig())
	n.rate = 3e9
	var calls []*simCall
	for _, c := range clients {
		for range 20 {
			calls = append(calls, c.call(server, 200_000, 4))
		}
	}
	n.run(ms)
	n.succeed(ms, clients[0].call(server, 100, 4))
	n.succeed(time.Minute, calls...)
	assert.LessOrEqual(t, server.peakMemory, server.cfg.MaxMemory)
}

// As in a proxy, whose handlers hold short requests until they have fetched long replies.
func TestRunningHandlersLeaveRoomForAReply(t *testing.T) {
	n, server, clients := rack(t, 16, tightConfig())
	for _, c := range clients {
		for range 20 {
			c.call(server, 100, 4).work = time.Hour
		}
	}
	n.run(time.Second)
	require.Greater(t, server.core.memory.used, server.cfg.MaxMemory/2)
	var calls []*simCall
	for _, c := range clients {
		calls = append(calls, server.call(c, 4, server.cfg.MaxMessage))
	}
	n.succeed(time.Second, calls...)
	assert.LessOrEqual(t, server.peakMemory, server.cfg.MaxMemory)
}
