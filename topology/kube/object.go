package kube

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/topology"
)

// Object is a Kubernetes object. Encoded as JSON it is what the API server
// takes, and what any Kubernetes library decodes.
type Object struct {
	APIVersion string            `json:"apiVersion"`
	Kind       string            `json:"kind"`
	Metadata   Metadata          `json:"metadata,omitzero"`
	Spec       json.RawMessage   `json:"spec,omitempty"`
	Status     json.RawMessage   `json:"status,omitempty"`
	Data       map[string]string `json:"data,omitempty"`  // Of a ConfigMap.
	Items      []Object          `json:"items,omitempty"` // Of a List.
}

// Metadata identifies an [Object].
type Metadata struct {
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// List puts objects in one, which kubectl applies item by item.
func List(items []Object) Object { return Object{APIVersion: "v1", Kind: "List", Items: items} }

// WriteYAML writes the object with its keys sorted, as kubectl does.
func (o Object) WriteYAML(w io.Writer) error {
	text, err := json.Marshal(o)
	if err != nil {
		return err
	}
	var fields map[string]any
	if err := json.Unmarshal(text, &fields); err != nil {
		return err
	}
	var out bytes.Buffer
	enc := yaml.NewEncoder(&out)
	enc.SetIndent(2)
	if err := enc.Encode(fields); err != nil {
		return err
	}
	if err := enc.Close(); err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}

// encode is for this package's own types, which always encode.
func encode[T any](v T) json.RawMessage {
	text, _ := json.Marshal(v)
	return text
}

// slug lower-cases a name, and turns each run of illegal characters into '-'.
func slug(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	return strings.Join(words, "-")
}

// nodeNames returns the names by which Kubernetes would know a tree's nodes: in
// lower case, as a kubelet registers, and with '-' for illegal characters.
func nodeNames(t *topology.Tree) ([]string, error) {
	names, owners := make([]string, t.Len()), make(map[string]string, t.Len())
	for i, n := range t.Nodes() {
		if names[i] = strings.ToLower(n.Name); !dnsName.MatchString(names[i]) {
			parts := strings.Split(n.Name, ".")
			for j := range parts {
				parts[j] = slug(parts[j])
			}
			names[i] = strings.Join(parts, ".")
		}
		if err := checkName("node name", names[i]); err != nil {
			return nil, fmt.Errorf("node %q: %w", n.Name, err)
		}
		if other, taken := owners[names[i]]; taken {
			return nil, fmt.Errorf("nodes %q and %q would both be %q in Kubernetes", other, n.Name, names[i])
		}
		owners[names[i]] = n.Name
	}
	return names, nil
}
