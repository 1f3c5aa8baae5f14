package topocmd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/allot-sched/allot/internal/plaintext"
	"github.com/allot-sched/allot/internal/topofile"
	"github.com/allot-sched/allot/topology"
	"github.com/allot-sched/allot/topology/slurm"
)

// roster is the scheduler's own list of nodes.
type roster struct {
	list          string
	fromSlurm     bool
	instancesFile string
	instances     []Instances // in place of all the others
}

// load returns the nodes, or none if there is no roster.
func (r roster) load(ctx context.Context) ([]topology.Node, []Instances, error) {
	groups, names := r.instances, []string(nil)
	if groups == nil {
		var err error
		if groups, err = readInstances(r.instancesFile); err != nil {
			return nil, nil, err
		}
		if names, err = r.names(ctx); err != nil {
			return nil, nil, err
		}
	}
	var nodes []topology.Node
	seen := map[string]bool{}
	for _, g := range groups {
		for id, name := range g.Instances {
			if name == "" || seen[name] {
				return nil, nil, requestError{fmt.Errorf("%s: instance %q needs a node name of its own, not %q", cmp.Or(r.instancesFile, "the request's nodes"), id, name)}
			}
			if seen[name] = true; id == name { // as on premises
				id = ""
			}
			nodes = append(nodes, topology.Node{Name: name, Instance: id})
		}
	}
	for _, name := range names {
		if !seen[name] {
			seen[name], nodes = true, append(nodes, topology.Node{Name: name})
		}
	}
	return nodes, groups, nil
}

var comment = regexp.MustCompile(`(?m)(^|\s)#.*`)

func (r roster) names(ctx context.Context) ([]string, error) {
	list := r.list
	if path, ok := strings.CutPrefix(list, "@"); ok {
		text, err := topofile.ReadText(path, nil)
		if err != nil {
			return nil, err
		}
		list = comment.ReplaceAllString(string(text), "")
	}
	if r.fromSlurm {
		out, err := scontrol(ctx, "show", "nodes", "--oneliner")
		if err != nil {
			return nil, err
		}
		var names []string
		for line := range strings.Lines(out) {
			names = append(names, field(line, "NodeName"))
		}
		list += "," + strings.Join(names, ",")
	}
	names, err := slurm.Expand(list)
	if err == nil && len(names) == 0 && (r.list != "" || r.fromSlurm) {
		err = errors.New("the list of the scheduler's nodes is empty")
	}
	return names, err
}

// readInstances reads a map of instance ids to node names, or a list of such
// maps by region, as in Topograph's requests.
func readInstances(path string) ([]Instances, error) {
	if path == "" {
		return nil, nil
	}
	text, err := topofile.ReadText(path, nil)
	if err != nil {
		return nil, err
	}
	groups, err := parseInstances(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return groups, nil
}

// parseInstances reads every document, as when files have been concatenated.
func parseInstances(text []byte) (all []Instances, err error) {
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, plaintext.YAMLError(err)
		}
		groups := make([]Instances, 1)
		switch root := doc.Content[0]; {
		case root.ShortTag() == "!!null":
			continue
		case root.Kind == yaml.SequenceNode:
			err = root.Decode(&groups)
		default:
			err = root.Decode(&groups[0].Instances)
		}
		if err != nil {
			return nil, plaintext.YAMLError(err)
		}
		all = append(all, groups...)
	}
	if len(all) == 0 {
		return nil, errors.New(`expected lines of "instance-id: node-name"`)
	}
	if i := slices.IndexFunc(all, func(g Instances) bool { return len(g.Instances) == 0 }); i >= 0 {
		return nil, fmt.Errorf(`entry %d has no "instances"`, i+1)
	}
	return all, nil
}
