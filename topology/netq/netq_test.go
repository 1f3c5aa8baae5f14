package netq_test

import (
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/netq"
)

// graph has two leaves of three hosts, each with two cables, under one spine.
// A seventh host has none.
func graph(prefix string) string {
	var hosts, links []string
	for h := range 7 {
		hosts = append(hosts, fmt.Sprintf(`{"id":"h%d","name":"%s%d","tier":-1}`, h, prefix, h))
	}
	for h := range 6 {
		cable := func(port int) string {
			return fmt.Sprintf(`{"interfaces":[{"node":"l%d","interface":"swp%d"},{"node":"h%d","interface":"eth%d"}]}`, h/3, 2*h+port, h, port)
		}
		links = append(links, fmt.Sprintf(`{"id":"h%d-*-l%d","compounded_links":[%s,%s]}`, h, h/3, cable(0), cable(1)))
	}
	return `[{"links":[{"id":"l0-*-s"},{"id":"s-*-l1"},{"id":"l0-*-l1"},` + strings.Join(links, ",\n") + `],
"nodes":[{"compounded_nodes":[` + strings.Join(hosts, ",") + `]},
{"compounded_nodes":[{"id":"l0","name":"leaf0","tier":1},{"id":"l1","name":"leaf1","tier":1}]},
{"compounded_nodes":[{"id":"s","name":"spine","tier":2}]}]}]
`
}

const computeNodes = `[{"Name":"GPU0","DomainUUID":"d1","Health":"HEALTHY"},{"Name":"gpu1","DomainUUID":"d1","Health":"DEGRADED"},
{"Name":"gpu2","DomainUUID":"00000000-0000-0000-0000-000000000000"}]`

func codes(tree *topology.Tree) (all []topology.Code) {
	for _, f := range tree.Findings() {
		all = append(all, f.Code)
	}
	return all
}

func TestParse(t *testing.T) {
	tree, err := netq.Parse([]byte(graph("gpu")+computeNodes), topology.DeriveOptions{})
	require.NoError(t, err)
	require.Equal(t, 7, tree.Len())
	assert.Equal(t, topology.Node{Name: "gpu0", Path: []string{"leaf0", "spine"}, Accelerator: "d1"}, tree.Node(0))
	assert.Equal(t, topology.Node{Name: "gpu2", Path: []string{"leaf0", "spine"}}, tree.Node(2))
	assert.Equal(t, topology.Node{Name: "gpu5", Path: []string{"leaf1", "spine"}}, tree.Node(5))
	assert.Equal(t, []topology.Code{topology.NoPath, topology.Unhealthy}, codes(tree))
}

func TestDamaged(t *testing.T) {
	tree, err := netq.Parse([]byte(strings.Replace(graph("gpu"), "l0-*-l1", "l0-*-gone", 1)), topology.DeriveOptions{})
	require.NoError(t, err)
	assert.Contains(t, codes(tree), topology.Incomplete)

	for text, want := range map[string]string{
		graph("gpu")[:300]: "line 2: the JSON is cut short",
		"[]":               "no hosts",
		`{"message":"no"}`: "expected a graph",
	} {
		_, err := netq.Parse([]byte(text), topology.DeriveOptions{})
		assert.ErrorContains(t, err, want)
	}
}

// serve is a NetQ with two premises, and a third that is not set up.
func serve(t *testing.T, nmxStatus int) netq.Config {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/netq/auth/v1/login", func(w http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); string(body) != `{"password":"s3cret","username":"admin"}` {
			http.Error(w, "refused "+string(body), http.StatusUnauthorized)
			return
		}
		fmt.Fprint(w, `{"access_token":"login","premises":[{"name":"a","opid":0,"config_key_viewed":true},
			{"name":"b","opid":20001,"config_key_viewed":true},{"name":"new","opid":3}]}`)
	})
	mux.HandleFunc("GET /api/netq/auth/v1/select/opid/{id}", func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer login", r.Header.Get("Authorization"))
		fmt.Fprintf(w, `{"access_token":%q}`, map[string]string{"0": "gpu", "20001": "far"}[r.PathValue("id")])
	})
	var calls atomic.Int32
	mux.HandleFunc("POST /api/netq/telemetry/v1/object/topologygraph/fetch-topology", func(w http.ResponseWriter, r *http.Request) {
		if calls.Add(1) == 1 {
			w.Header().Set("Retry-After", "0")
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, graph(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")))
	})
	mux.HandleFunc("GET /nmx/v1/compute-nodes", func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		assert.Equal(t, "admin:s3cret", user+":"+password)
		w.WriteHeader(nmxStatus)
		fmt.Fprint(w, computeNodes)
	})
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return netq.Config{URL: server.URL, Username: "admin", Password: "s3cret"}
}

func TestDiscover(t *testing.T) {
	tree, err := serve(t, http.StatusOK).Discover(t.Context())
	require.NoError(t, err)
	assert.Equal(t, 14, tree.Len())
	assert.Len(t, tree.Domains(0), 4)
	assert.Len(t, tree.Roots(), 2, "premises with like-named switches stay apart")
	assert.Len(t, tree.Accelerators(), 1)
}

func TestNVLinkUnavailable(t *testing.T) {
	tree, err := serve(t, http.StatusNotFound).Discover(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, codes(tree), topology.Incomplete)

	tree, err = serve(t, http.StatusForbidden).Discover(t.Context())
	require.NoError(t, err)
	assert.Contains(t, codes(tree), topology.Incomplete)
}

func TestWrongPassword(t *testing.T) {
	config := serve(t, http.StatusOK)
	config.Password = "wr0ng"
	_, err := config.Discover(t.Context())
	require.ErrorContains(t, err, "401")
	assert.NotContains(t, err.Error(), "wr0ng")
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(graph("gpu")))
	f.Add([]byte(computeNodes))
	f.Fuzz(func(t *testing.T, text []byte) {
		if tree, err := netq.Parse(text, topology.DeriveOptions{}); err == nil {
			require.Positive(t, tree.Len())
		}
	})
}

func ExampleParse() {
	saved := `[{"Name": "gpu01", "DomainUUID": "rack-a"}, {"Name": "gpu02", "DomainUUID": "rack-a"}]`
	tree, err := netq.Parse([]byte(saved), topology.DeriveOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(tree.Accelerators()[0].Name, len(tree.Accelerators()[0].Nodes))
	// Output: rack-a 2
}
