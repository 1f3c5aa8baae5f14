package gate

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"

	"github.com/allot-sched/allot/examples/kubernetes/internal/keys"
)

func post(body string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	serve(w, httptest.NewRequest(http.MethodPost, "/gate", strings.NewReader(body)))
	return w
}

func TestReview(t *testing.T) {
	review := func(label, spec string) *admissionv1.AdmissionResponse {
		var answer admissionv1.AdmissionReview
		w := post(`{"request":{"uid":"7","object":{"metadata":{"labels":{"` + label + `":"b"}},"spec":` + spec + `}}}`)
		require.NoError(t, json.Unmarshal(w.Body.Bytes(), &answer))
		assert.EqualValues(t, "7", answer.Response.UID)
		return answer.Response
	}
	assert.Contains(t, string(review(keys.Budget, `{}`).Patch), `"/spec/schedulingGates"`)
	assert.Contains(t, string(review(keys.Budget, `{"schedulingGates":[{"name":"theirs"}]}`).Patch), `"/spec/schedulingGates/-"`)
	assert.Empty(t, review(keys.Budget, `{"schedulingGates":[{"name":"`+keys.Gate+`"}]}`).Patch)
	assert.Empty(t, review("other", `{}`).Patch)
	assert.False(t, review(keys.Budget, `{"nodeName":"n1"}`).Allowed)
	assert.Equal(t, http.StatusBadRequest, post(`{}`).Code)
}
