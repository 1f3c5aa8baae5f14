package controller

import (
	"errors"
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/translate"
	"github.com/allot-sched/allot/scheduler"
	"github.com/allot-sched/allot/topology/kube"
)

func (p *pool) observeNode(name string, node *corev1.Node) {
	if old := p.nodes[name]; old == nil || node == nil || !maps.Equal(old.Labels, node.Labels) {
		p.treeChanged = true
	}
	if p.nodes[name] = node; node == nil {
		delete(p.nodes, name)
	}
	p.dirtyNodes[name], p.reconsider = true, true
}

func (p *pool) syncNodes() {
	if p.treeChanged {
		p.syncTree()
	}
	for _, name := range take(p.dirtyNodes) {
		if node := p.nodes[name]; node != nil {
			p.check("set node "+name, p.setNode(node))
		} else if _, known := p.engine.Node(name); known && p.engine.RemoveNode(name) != nil {
			// The end of each of its runs brings the node back here.
			p.check("set node "+name, p.engine.SetNodeState(name, scheduler.Down, "left the pool"))
		}
	}
}

func (p *pool) setNode(node *corev1.Node) error {
	var others []*corev1.Pod
	for uid := range p.onNode[node.Name] {
		if !p.members[uid] {
			others = append(others, p.pods[uid])
		}
	}
	spec, held := translate.Node(p.GPU, node), translate.Needs(p.GPU, others...)
	err := p.engine.SetNode(spec)
	if old, known := p.engine.Node(node.Name); err != nil && known && old.Capacity.GPUs > spec.Capacity.GPUs {
		// The device plugin has withdrawn GPUs under a run. They count as held until it ends.
		held.GPUs += old.Capacity.GPUs - spec.Capacity.GPUs
		spec.Capacity.GPUs = old.Capacity.GPUs
		err = p.engine.SetNode(spec)
	}
	if err != nil {
		return err
	}
	state, note := translate.NodeState(node, p.Faults)
	return errors.Join(p.engine.SetHeld(node.Name, held, 0), p.engine.SetNodeState(node.Name, state, note))
}

func (p *pool) syncTree() {
	p.treeChanged = false
	nodes := make([]kube.Node, 0, len(p.nodes))
	for _, node := range p.nodes {
		nodes = append(nodes, translate.Labelled(node))
	}
	tree, err := p.Topology.Tree(nodes)
	if err == nil {
		p.treeProblem = ""
	} else if err.Error() != p.treeProblem {
		p.treeProblem = err.Error()
		p.Log.Warn("scheduling without a topology", "error", err)
	}
	p.check("set topology", p.engine.SetTopology(tree))
}
