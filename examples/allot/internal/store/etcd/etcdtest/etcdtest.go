// Package etcdtest runs real etcd members on loopback, for tests.
package etcdtest

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
)

// Member is one etcd process.
type Member struct {
	// Addr is the host and port for clients.
	Addr string
	t    testing.TB
	args []string
	log  string
	tls  *tls.Config
	cmd  *exec.Cmd
}

// Options change how members run.
type Options struct {
	Flags []string
	// TLS, if set, is how to reach members whose Flags give them certificates.
	TLS *tls.Config
}

// Start returns a cluster that is ready, and stops it with the test. Without etcd
// it skips the test, or fails it if CI is true.
func Start(t testing.TB, size int, o Options) []*Member {
	if _, err := exec.LookPath("etcd"); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "etcd is not installed: run make tools")
		t.Skip("etcd is not installed: run make tools")
	}
	dir, scheme := t.TempDir(), "http://"
	if o.TLS != nil {
		scheme = "https://"
	}
	members, peers := make([]*Member, size), make([]string, size)
	for i := range members {
		name, peer := fmt.Sprint("m", i), "http://"+FreeAddr(t)
		m := &Member{Addr: FreeAddr(t), t: t, log: filepath.Join(dir, name+".log"), tls: o.TLS}
		m.args = append([]string{
			"--name", name, "--data-dir", filepath.Join(dir, name), "--pre-vote",
			"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer,
			"--listen-client-urls", scheme + m.Addr, "--advertise-client-urls", scheme + m.Addr,
		}, o.Flags...)
		members[i], peers[i] = m, name+"="+peer
	}
	for _, m := range members {
		m.args = append(m.args, "--initial-cluster", strings.Join(peers, ","))
		m.Start()
		t.Cleanup(m.Kill)
	}
	for _, m := range members {
		m.Await()
	}
	return members
}

// Start starts a member that is not running.
func (m *Member) Start() {
	log, err := os.OpenFile(m.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	require.NoError(m.t, err)
	defer log.Close()
	m.cmd = exec.Command("etcd", m.args...)
	m.cmd.Stdout, m.cmd.Stderr = log, log
	require.NoError(m.t, m.cmd.Start())
}

// Kill sends SIGKILL, unless the member is dead already.
func (m *Member) Kill() {
	_, _ = m.cmd.Process.Kill(), m.cmd.Wait()
}

// Client returns a client of this member alone, for the caller to close.
func (m *Member) Client() *clientv3.Client {
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{m.Addr}, TLS: m.tls, Logger: zap.NewNop()})
	require.NoError(m.t, err)
	return client
}

// Await waits until the member serves reads, and reports whether it leads etcd.
func (m *Member) Await() (leads bool) {
	for deadline := time.Now().Add(2 * time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		client := m.Client()
		ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		_, readErr := client.Get(ctx, "ready")
		status, err := client.Status(ctx, m.Addr)
		cancel()
		client.Close()
		if readErr == nil && err == nil {
			return status.Leader == status.Header.MemberId
		}
	}
	log, _ := os.ReadFile(m.log)
	require.Fail(m.t, "etcd did not become ready", "%s", log[max(0, len(log)-4000):])
	return false
}

var takenPorts sync.Map

// FreeAddr returns a loopback address that is free for TCP and UDP. Its port is
// below those that the kernel hands out, so it stays free across a restart.
func FreeAddr(t testing.TB) string {
	for range 1000 {
		addr := fmt.Sprint("127.0.0.1:", 10_000+rand.N(6000))
		if _, taken := takenPorts.LoadOrStore(addr, true); taken {
			continue
		}
		tcp, err := net.Listen("tcp", addr)
		if err != nil {
			continue
		}
		tcp.Close()
		if udp, err := net.ListenPacket("udp", addr); err == nil {
			udp.Close()
			return addr
		}
	}
	require.Fail(t, "no port is free")
	return ""
}
