package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/examples/allot/internal/state"
	"github.com/allot-sched/allot/internal/budgetfile"
	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
)

// PoolConfig is one pool in the configuration file. The first is the default.
type PoolConfig struct {
	Name string `yaml:"name"`
	// Resource is what budgets count: "gpu", the default, or "cpu".
	Resource string `yaml:"resource"`
	// Budgets and Topology are paths, relative to the configuration file.
	Budgets  string `yaml:"budgets"`
	Topology string `yaml:"topology"`
	// Hosts is a regular expression for the topology's hosts to keep.
	Hosts string `yaml:"hosts"`
}

// DefaultName is the name of the pool and the group of a cluster that was given
// none.
const DefaultName = "default"

// filePoll is how often the files are looked at. One is read when it has stayed
// the same for that long, so as not to catch it half written.
const filePoll = time.Second

var poolName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,62}$`)

// files is the configuration as it was last read whole.
type files struct {
	pools []poolFiles
}

type poolFiles struct {
	PoolConfig
	budgets []byte // Dates in it can be read only against the state's epoch.
	tree    *topology.Tree
}

func (f *files) pool(name string) *poolFiles {
	for i := range f.pools {
		if f.pools[i].Name == name {
			return &f.pools[i]
		}
	}
	return nil
}

// Reload reads the configuration, budgets, topology and certificate again. If a
// file cannot be read, nothing changes.
func (s *Server) Reload(ctx context.Context) error { return s.reload(ctx, serverActor) }

func (s *Server) reload(ctx context.Context, actor string) error {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	f, err := s.readFiles()
	if l := s.leader.Load(); err == nil && l != nil {
		err = l.do(ctx, func(*state.State) error { return l.configure(f, actor) })
	}
	if s.metrics.configStale.Set(0); err != nil {
		s.metrics.configStale.Set(1)
		s.log.Error("reload failed; what was in force stays so", "error", err)
	}
	return err
}

func (s *Server) readFiles() (*files, error) {
	pools, err := s.poolConfigs()
	if err != nil {
		return nil, err
	}
	f := &files{}
	for _, config := range pools {
		if f.pool(config.Name) != nil {
			return nil, fmt.Errorf("pool %q is listed twice", config.Name)
		}
		p, err := readPool(config)
		if err != nil {
			return nil, fmt.Errorf("pool %q: %w", config.Name, err)
		}
		f.pools = append(f.pools, p)
	}
	if s.cfg.TLSCert != "" {
		pair, err := tls.LoadX509KeyPair(s.cfg.TLSCert, s.cfg.TLSKey)
		if err != nil {
			return nil, fmt.Errorf("TLS certificate %s: %w", s.cfg.TLSCert, err)
		}
		s.certificate.Store(&pair)
	}
	s.files.Store(f)
	return f, nil
}

func (s *Server) poolConfigs() ([]PoolConfig, error) {
	path := s.cfg.ConfigFile
	if path == "" {
		return s.cfg.Pools, nil
	}
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	var config struct {
		Pools []PoolConfig `yaml:"pools"`
	}
	decoder := yaml.NewDecoder(bytes.NewReader(plaintext.Clean(text)))
	decoder.KnownFields(true)
	if err := decoder.Decode(&config); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("%s: %w", path, plaintext.YAMLError(err))
	}
	if len(config.Pools) == 0 {
		return nil, fmt.Errorf("%s lists no pools", path)
	}
	for i := range config.Pools {
		for _, file := range []*string{&config.Pools[i].Budgets, &config.Pools[i].Topology} {
			if *file != "" && !filepath.IsAbs(*file) {
				*file = filepath.Join(filepath.Dir(path), *file)
			}
		}
	}
	return config.Pools, nil
}

func readText(path string) ([]byte, error) {
	const most = 8 << 20
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(f, most+1))
	if len(text) > most {
		return nil, fmt.Errorf("%s is larger than the limit of %d MiB", path, most>>20)
	}
	return text, err
}

func readPool(config PoolConfig) (p poolFiles, err error) {
	p.PoolConfig = config
	p.Resource = cmp.Or(p.Resource, resourceGPU)
	switch {
	case !poolName.MatchString(p.Name):
		return p, errors.New("a pool's name is up to 63 letters, digits, dots, dashes and underscores")
	case p.Resource != resourceGPU && p.Resource != resourceCPU:
		return p, fmt.Errorf("resource %q is neither gpu nor cpu", p.Resource)
	}
	if p.Budgets != "" {
		if p.budgets, err = readText(p.Budgets); err != nil {
			return p, err
		}
		if _, err := budgetfile.Parse(p.Budgets, p.budgets, time.Unix(0, 0)); err != nil {
			return p, err
		}
	}
	if p.Topology != "" {
		if p.tree, err = topofile.Load(p.Topology, topofile.Options{Hosts: p.Hosts}); err != nil {
			return p, err
		}
		for _, finding := range p.tree.Findings() {
			if finding.Code == topology.Incomplete {
				return p, fmt.Errorf("%s: %s", p.Topology, finding)
			}
		}
		if p.tree.Len() == 0 {
			return p, fmt.Errorf("%s names no nodes", p.Topology)
		}
	}
	return p, nil
}

// watchFiles reloads after a change to any of the files.
func (s *Server) watchFiles(ctx context.Context) {
	loaded := s.stampFiles()
	for last := loaded; len(loaded) > 0 && sleep(ctx, filePoll); {
		now := s.stampFiles()
		if maps.Equal(now, last) && !maps.Equal(now, loaded) {
			if loaded = now; s.Reload(ctx) == nil {
				s.log.Info("reloaded the configuration")
			}
		}
		last = now
	}
}

type fileStamp struct{ size, modified int64 }

func (s *Server) stampFiles() map[string]fileStamp {
	paths := []string{s.cfg.ConfigFile, s.cfg.TLSCert, s.cfg.TLSKey}
	pools, _ := s.poolConfigs() // Reload reports it.
	for _, p := range pools {
		paths = append(paths, p.Budgets, p.Topology)
	}
	stamps := map[string]fileStamp{}
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			stamps[path] = fileStamp{info.Size(), info.ModTime().UnixNano()}
		} else if path != "" {
			stamps[path] = fileStamp{}
		}
	}
	return stamps
}
