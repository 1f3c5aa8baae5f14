package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/allot-sched/allot/examples/allot/internal/api"
	"github.com/allot-sched/allot/examples/allot/internal/nodeapi"
	"github.com/allot-sched/allot/examples/allot/internal/state"
	"github.com/allot-sched/allot/examples/allot/internal/store/bolt"
)

// drainTimeout is how long requests have to finish when the server stops.
const drainTimeout = 5 * time.Second

// Server is a running server. It is safe for concurrent use.
type Server struct {
	cfg     Config
	log     hclog.Logger
	addr    string
	metrics *metrics
	caches  *caches
	limits  *limits

	files       atomic.Pointer[files]
	reloading   sync.Mutex
	certificate atomic.Pointer[tls.Certificate]

	leader  atomic.Pointer[leader]     // Nil unless it leads.
	standby atomic.Pointer[api.Status] // What it says while it does not.
	agents  atomic.Pointer[nodeapi.Listener]

	// life ends when the server begins to stop, with the cause of a failure.
	life     context.Context
	stop     context.CancelCauseFunc
	started  chan struct{} // Closed once it leads or knows who does.
	cleanups []func()
	stopped  chan struct{}
}

// Start returns once the server answers requests, as the leader or a standby. It
// runs until ctx ends or [Server.Close] is called.
func Start(ctx context.Context, cfg Config) (*Server, error) {
	s := &Server{started: make(chan struct{}), stopped: make(chan struct{})}
	s.life, s.stop = context.WithCancelCause(context.Background())
	detach := context.AfterFunc(ctx, func() { s.stop(nil) })
	if cfg.Store != nil {
		s.onStop(func() { cfg.Store.Close() })
	}
	err := s.start(cfg)
	if err != nil {
		s.stop(err)
	}
	go func() {
		<-s.life.Done()
		detach()
		for i := len(s.cleanups) - 1; i >= 0; i-- {
			s.cleanups[i]()
		}
		close(s.stopped)
	}()
	if err != nil {
		return nil, cmp.Or(s.Wait(), err)
	}
	return s, nil
}

func (s *Server) onStop(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// background runs a task whose context ends at its turn among the cleanups.
func (s *Server) background(task func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var done sync.WaitGroup
	done.Go(func() { task(ctx) })
	s.onStop(func() { cancel(); done.Wait() })
}

func (s *Server) start(cfg Config) (err error) {
	if s.cfg, err = cfg.withDefaults(); err != nil {
		return err
	}
	s.log, s.metrics, s.limits = s.cfg.Logger, newMetrics(s), newLimits(s.cfg.Rate)
	s.standby.Store(&api.Status{Problem: "it is starting"})
	if _, err := s.readFiles(); err != nil {
		return err
	}
	if err := s.openStore(); err != nil {
		return err
	}
	if s.caches, err = newCaches(); err != nil {
		return err
	}
	s.onStop(s.caches.close)
	listener, err := s.listen()
	if err != nil {
		return err
	}

	s.background(s.takePart)
	s.background(s.watchFiles)
	select {
	case <-s.started:
	case <-s.life.Done():
		return context.Cause(s.life)
	}
	if s.cfg.BeforeServing != nil {
		if err := s.cfg.BeforeServing(s.life, s); err != nil {
			return err
		}
	}
	s.serveHTTP(listener)
	return s.writeFile(api.AddrFile, s.addr)
}

func (s *Server) openStore() error {
	if err := os.MkdirAll(s.cfg.Dir, 0o700); err != nil {
		return fmt.Errorf("data directory: %w", err)
	}
	if s.cfg.Store != nil {
		return nil
	}
	if !s.exists(StateFile) && s.exists(usedFile) {
		return s.errStateMissing()
	}
	file, err := bolt.Open(s.path(StateFile))
	if err != nil {
		return err
	}
	s.cfg.Store = file
	s.onStop(func() { file.Close() })
	return nil
}

func (s *Server) errStateMissing() error {
	return fmt.Errorf("%s has served a cluster, but no state was found: check where it is stored, restore a backup, "+
		"or remove the directory to start afresh", s.cfg.Dir)
}

func (s *Server) listen() (listener net.Listener, err error) {
	if listener = s.cfg.Listener; listener == nil {
		if listener, err = net.Listen("tcp", s.cfg.Listen); err != nil {
			return nil, err
		}
	}
	s.onStop(func() { listener.Close() })
	s.addr = strings.TrimRight(s.cfg.Advertise, "/")
	if s.addr == "" {
		addr := listener.Addr().String()
		if host, port, _ := net.SplitHostPort(addr); net.ParseIP(host).IsUnspecified() {
			name, _ := os.Hostname()
			addr = net.JoinHostPort(cmp.Or(name, "localhost"), port)
		}
		if s.addr = "http://" + addr; s.cfg.TLSCert != "" {
			s.addr = "https://" + addr
		}
	}
	return listener, nil
}

func (s *Server) serveHTTP(listener net.Listener) {
	web := &http.Server{
		Handler:           s.routes(),
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       30 * time.Second,
		WriteTimeout:      2 * time.Minute,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          s.log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn}),
		TLSConfig: &tls.Config{
			MinVersion:     tls.VersionTLS12,
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.certificate.Load(), nil },
		},
	}
	go func() {
		if s.cfg.TLSCert != "" {
			s.stop(web.ServeTLS(listener, "", ""))
		} else {
			s.stop(web.Serve(listener))
		}
	}()
	s.onStop(func() {
		ctx, cancel := context.WithTimeout(context.Background(), drainTimeout)
		defer cancel()
		if web.Shutdown(ctx) != nil {
			web.Close()
		}
	})
}

// Addr returns the server's URL.
func (s *Server) Addr() string { return s.addr }

// AgentAddr returns the address on which it listens for agents, or "".
func (s *Server) AgentAddr() string {
	if l := s.agents.Load(); l != nil {
		return l.Addr().String()
	}
	return ""
}

// AdminToken returns the token in admin.token. A server writes that file when it
// first leads.
func (s *Server) AdminToken() string {
	text, _ := os.ReadFile(s.path(api.AdminTokenFile))
	return strings.TrimSpace(string(text))
}

// Nodes returns what agents in this process connect to, with [nodeapi.Local].
func (s *Server) Nodes() nodeapi.Handler { return nodeHandler{s} }

// AwaitNodes returns once so many nodes have reported to this server as the
// leader, and it has begun to place work.
func (s *Server) AwaitNodes(ctx context.Context, nodes int) error {
	for {
		heard := 0
		if l := s.leader.Load(); l != nil && l.do(ctx, func(*state.State) error {
			l.peers.Range(func(_ string, p *peer) bool {
				if p.heard && !l.clock.settling {
					heard++
				}
				return true
			})
			return nil
		}) == nil && heard >= nodes {
			return nil
		}
		if !sleep(ctx, 10*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

// Wait returns once the server has stopped, with the failure that stopped it.
func (s *Server) Wait() error {
	<-s.stopped
	if err := context.Cause(s.life); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

// Close lets requests finish, and stops the server. Jobs run on.
func (s *Server) Close() error {
	s.stop(nil)
	return s.Wait()
}

func (s *Server) path(name string) string { return filepath.Join(s.cfg.Dir, name) }

func (s *Server) exists(name string) bool {
	_, err := os.Stat(s.path(name))
	return err == nil
}

func (s *Server) writeFile(name, line string) error { return WriteFile(s.path(name), line) }

// WriteFile replaces a file by one that holds a line, and that only its owner
// can read. No reader sees it half written.
func WriteFile(path, line string) error {
	if old, err := os.ReadFile(path); err == nil && string(old) == line+"\n" {
		return nil
	}
	if err := os.WriteFile(path+".new", []byte(line+"\n"), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

// sleep reports whether it slept for all of d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
