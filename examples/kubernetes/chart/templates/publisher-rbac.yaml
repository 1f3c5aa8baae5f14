{{- if .Values.publisher.enabled }}
{{- $c := list . "publisher" }}
{{- $v := .Values.publisher }}
{{- $name := include "allot.name" $c }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ include "allot.labels" $c }}
  annotations: {{ toJson $v.serviceAccountAnnotations }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ include "allot.clusterMeta" $c }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch{{ if or $v.labels (and $v.slinky.enabled $v.slinky.params.useDynamicNodes) }}, patch{{ end }}]}
---
{{ include "allot.clusterRoleBinding" $c }}
---
# RBAC cannot say "labels and annotations only".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {{ include "allot.clusterMeta" $c }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: the-publisher
      expression: request.userInfo.username == '{{ include "allot.user" $c }}'
  validations:
    - expression: object.spec == oldObject.spec
      message: the publisher may not change a node's spec
---
{{ include "allot.policyBinding" $c }}
{{- range $target := list "nfd" "slinky" }}
{{- $t := get $v $target }}
{{- if $t.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}-{{ $target }}, namespace: {{ $t.namespace | quote }}, labels: {{ include "allot.labels" $c }}}
rules:
  {{- if eq $target "nfd" }}
  - {apiGroups: [nfd.k8s-sigs.io], resources: [nodefeatures, nodefeaturegroups], verbs: [list, create, update, delete]}
  {{- else }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [{{ $t.configMap | quote }}], verbs: [get, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}-{{ $target }}, namespace: {{ $t.namespace | quote }}, labels: {{ include "allot.labels" $c }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-{{ $target }}}
subjects: {{ include "allot.subjects" $c }}
{{- end }}
{{- end }}
{{- end }}
