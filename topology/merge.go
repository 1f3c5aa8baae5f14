package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Merge combines what several sources know about one cluster: tiers from one,
// NVLink domains from another, insides from a third.
//
// The result has the nodes of base, under base's names. Each takes its path,
// accelerator domain, instance id, insides and each label from the first tree
// that gives one. A node of base that is named by its instance id takes the name
// that another tree has for that instance.
//
// Nodes are matched by name, then by instance id, then without regard to letter
// case, then by a short name against a full one, wherever just one node fits. A
// node of another tree that matches none, or several, is reported.
func Merge(base *Tree, others ...*Tree) (*Tree, error) {
	nodes, findings := slices.Clone(base.nodes), slices.Clone(base.findings)
	for _, other := range others {
		matches := match(nodes, other.nodes)
		renamed := map[string]string{}
		for i, from := range other.nodes {
			if len(matches[i]) != 1 {
				findings = append(findings, unmatched(from.Name, matches[i], nodes))
				continue
			}
			n := &nodes[matches[i][0]]
			if n.Name == n.Instance && from.Instance == n.Instance {
				n.Name = from.Name
			}
			renamed[from.Name] = n.Name
			findings = append(findings, n.fill(from)...)
		}
		for _, f := range other.findings {
			if name, ok := renamed[f.Node]; ok {
				f.Node = name
			}
			findings = append(findings, f)
		}
	}
	return Build(nodes, findings...)
}

func (n *Node) fill(from Node) (findings []Finding) {
	if len(n.Path) == 0 {
		n.Path = from.Path
	}
	if n.Accelerator == "" || n.Accelerator == from.Accelerator && n.SubDomain == "" {
		n.Accelerator, n.SubDomain = from.Accelerator, from.SubDomain
	} else if from.Accelerator != "" && from.Accelerator != n.Accelerator {
		findings = append(findings, Finding{Code: Conflict, Node: n.Name,
			Message: fmt.Sprintf("%s is in accelerator domain %q by one source and %q by another; the first is kept", n.Name, n.Accelerator, from.Accelerator)})
	}
	if n.Instance == "" {
		n.Instance = from.Instance
	}
	if n.Inside == nil {
		n.Inside = from.Inside
	}
	if len(from.Labels) > 0 {
		labels := maps.Clone(from.Labels)
		maps.Copy(labels, n.Labels)
		n.Labels = labels
	}
	return findings
}

// match returns, for each of the others, the nodes that it may be. A looser rule
// sees only what the stricter ones left.
func match(nodes, others []Node) [][]int {
	fold := func(n Node) string { return strings.ToLower(n.Name) }
	short := func(n Node) string { return shortName(fold(n)) }
	name := func(n Node) string { return n.Name }
	instance := func(n Node) string { return n.Instance }
	rules := [][2]func(Node) string{
		{name, name}, {instance, instance}, {instance, name}, {name, instance},
		{fold, fold}, {short, fold}, {fold, short},
	}

	matches := make([][]int, len(others))
	taken := make([]bool, len(nodes))
	for _, rule := range rules {
		free, claims := map[string][]int{}, map[string]int{}
		for i, n := range nodes {
			if key := rule[0](n); !taken[i] && key != "" {
				free[key] = append(free[key], i)
			}
		}
		for i, o := range others {
			if matches[i] == nil {
				claims[rule[1](o)]++
			}
		}
		for i, o := range others {
			key := rule[1](o)
			if matches[i] != nil || claims[key] > 1 {
				continue
			}
			if matches[i] = free[key]; len(matches[i]) == 1 {
				taken[matches[i][0]] = true
			}
		}
	}
	return matches
}

func unmatched(name string, candidates []int, nodes []Node) Finding {
	f := Finding{Code: Unmatched, Node: name, Message: fmt.Sprintf("%s is left out: it matches no single node of the first source", name)}
	if len(candidates) > 1 {
		f.Message = fmt.Sprintf("%s is left out: it could be %s or %s", name, nodes[candidates[0]].Name, nodes[candidates[1]].Name)
	}
	return f
}
