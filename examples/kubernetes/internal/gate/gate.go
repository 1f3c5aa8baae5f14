// Package gate is the admission webhook that puts the scheduling gate on pods that
// have opted in. A gate can be added only as a pod is created.
package gate

import (
	"encoding/json"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
	"github.com/allot-sched/allot/examples/kubernetes/internal/translate"
)

const maxReview = 8 << 20

// serve answers one AdmissionReview.
func serve(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	var pod corev1.Pod
	err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&review)
	if err != nil || review.Request == nil || json.Unmarshal(review.Request.Object.Raw, &pod) != nil {
		http.Error(w, "expected an AdmissionReview of a pod", http.StatusBadRequest)
		return
	}
	review.Response = judge(&pod)
	review.Response.UID, review.Request = review.Request.UID, nil
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // The API server sees a cut answer, and refuses the pod.
}

func judge(pod *corev1.Pod) *admissionv1.AdmissionResponse {
	const gate = `{"name":"` + keys.Gate + `"}`
	patch := `[{"op":"add","path":"/spec/schedulingGates/-","value":` + gate + `}]`
	switch {
	case translate.GangOf(pod) == "" || translate.Gated(pod):
		return &admissionv1.AdmissionResponse{Allowed: true}
	case pod.Spec.NodeName != "":
		return &admissionv1.AdmissionResponse{Result: &metav1.Status{
			Message: "a pod with the label " + keys.Budget + " cannot set spec.nodeName; use a node selector",
		}}
	case len(pod.Spec.SchedulingGates) == 0:
		patch = `[{"op":"add","path":"/spec/schedulingGates","value":[` + gate + `]}]`
	}
	return &admissionv1.AdmissionResponse{Allowed: true, Patch: []byte(patch), PatchType: new(admissionv1.PatchTypeJSONPatch)}
}
