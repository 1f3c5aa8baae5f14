package controller

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// maxPendingEvents bounds the only writes that do not follow from state.
const maxPendingEvents = 1000

func refer(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// event tells people what happened, unless the API server is far behind.
func (p *pool) event(about corev1.ObjectReference, kind, reason, message string) {
	if p.pendingEvents == maxPendingEvents {
		return
	}
	p.pendingEvents++
	event := &corev1.Event{InvolvedObject: about, Type: kind, Reason: reason, Message: message}
	p.queue(write{
		do:   func(ctx context.Context, c cluster) error { return c.record(ctx, event) },
		done: func(error) { p.pendingEvents-- },
	})
}
