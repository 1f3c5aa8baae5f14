{{- if .Values.controller.enabled }}
{{- $c := list . "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ include "allot.meta" $c }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ include "allot.clusterMeta" $c }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction, events], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
  - {apiGroups: [allot-sched.github.io], resources: [budgets], verbs: [list, watch]}
  - {apiGroups: [allot-sched.github.io], resources: [budgets/status], verbs: [patch]}
---
{{ include "allot.clusterRoleBinding" $c }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ include "allot.meta" $c }}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, create, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ .Release.Name | quote }}], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ include "allot.meta" $c }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "allot.name" $c }}}
subjects: {{ include "allot.subjects" $c }}
---
# Whoever may edit a pod could otherwise lift its gate, or drop the label and so the charge.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ include "allot.clusterMeta" $c }}
spec:
  matchConstraints:
    objectSelector:
      matchExpressions: [{key: allot-sched.github.io/budget, operator: Exists}]
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
  matchConditions:
    - name: not-the-controller
      expression: request.userInfo.username != '{{ include "allot.user" $c }}'
  variables:
    - name: gated
      expression: object.spec.?schedulingGates.orValue([]).exists(g, g.name == 'allot-sched.github.io/gang')
    - name: admitted
      expression: >-
        oldObject != null &&
        !oldObject.spec.?schedulingGates.orValue([]).exists(g, g.name == 'allot-sched.github.io/gang')
  validations:
    - expression: variables.gated || variables.admitted
      message: a pod with the label allot-sched.github.io/budget needs the scheduling gate allot-sched.github.io/gang, which only the controller lifts
    - expression: >-
        !variables.admitted ||
        ['budget', 'gang'].all(k,
          object.metadata.?labels[?('allot-sched.github.io/' + k)] == oldObject.metadata.?labels[?('allot-sched.github.io/' + k)]) &&
        ['gang-size', 'admitted', 'rank', 'plan'].all(k,
          object.metadata.?annotations[?('allot-sched.github.io/' + k)] == oldObject.metadata.?annotations[?('allot-sched.github.io/' + k)])
      message: the budget and gang of a pod cannot change once it is past its gate
---
{{ include "allot.policyBinding" $c }}
{{- end }}
