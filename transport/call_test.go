package transport

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/transport/internal/udp"
)

func TestMessagesOfEverySize(t *testing.T) {
	for name, c := range map[string]struct {
		addr    string
		mtu     int
		opts    udp.Options
		largest int
	}{
		"IPv4":     {addr: "127.0.0.1:0", largest: 64 << 20},
		"IPv6":     {addr: "[::1]:0", mtu: 1500, largest: 3 << 20},
		"portable": {addr: "127.0.0.1:0", opts: udp.Options{Portable: true}, largest: 3 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			if probe, err := udp.Listen(c.addr, c.opts); err != nil {
				t.Skipf("this host has no such loopback address: %v", err)
			} else {
				require.NoError(t, probe.Close())
			}
			server := openAt(t, c.addr, "server", Config{Handler: echo, MTU: c.mtu}, c.opts)
			client := openAt(t, c.addr, "client", Config{MTU: c.mtu}, c.opts)
			for _, size := range []int{0, 1, 1179, 1180, 1400, 1500, 12288, 12289, 65536, 131073, 1 << 20, c.largest} {
				request := noise(size)
				reply, err := client.Call(t.Context(), peerOf(server), request)
				require.NoError(t, err, "size %d", size)
				require.True(t, bytes.Equal(request, reply), "size %d", size)
			}
			requireSettled(t, client, server)
		})
	}
}
