package main

import (
	"io"
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const table = `^transport +step p50 +barrier p50 +barrier p99\ntcp( +[0-9.]+ ms){3}\nallot( +[0-9.]+ ms){3}\n$`

var small = []string{"-steps", "2", "-barriers", "2", "-gradient", "200000"}

func TestInOneProcess(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), small, &out))
	assert.Regexp(t, table, out.String())
}

func TestOnSeparateHosts(t *testing.T) {
	dir, hosts := t.TempDir(), make([]string, 2)
	require.NoError(t, run(t.Context(), []string{"-make-certs", dir, "-workers", "2"}, io.Discard))
	for i := range hosts { // On an address of our own, where no other test takes the port meanwhile.
		listener, err := net.Listen("tcp", "127.0.74."+strconv.Itoa(i+1)+":0")
		if err != nil {
			t.Skipf("this host has one loopback address: %v", err)
		}
		hosts[i] = listener.Addr().String()
		require.NoError(t, listener.Close())
	}
	outs, errs := make([]strings.Builder, 2), make(chan error)
	for rank := range hosts {
		args := append([]string{"-certs", dir, "-hosts", strings.Join(hosts, ","), "-rank", strconv.Itoa(rank)}, small...)
		go func() { errs <- run(t.Context(), args, &outs[rank]) }()
	}
	require.NoError(t, <-errs)
	require.NoError(t, <-errs)
	assert.Regexp(t, table, outs[1].String())
}

func TestBadFlags(t *testing.T) {
	for args, problem := range map[string]string{"-workers 1": "2 to 256", "-steps 0": "positive", "-hosts a:1,b:1": "needs -certs"} {
		assert.ErrorContains(t, run(t.Context(), strings.Fields(args), io.Discard), problem)
	}
}
