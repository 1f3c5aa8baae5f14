{{- if .Values.publisher.enabled }}
{{- $c := list . "publisher" }}
{{- $v := .Values.publisher }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "allot.meta" $c }}
data: {{ toJson $v.files }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "allot.meta" $c }}
spec:
  replicas: 1
  strategy: {type: Recreate} # Two with different settings would undo each other's writes.
  selector:
    matchLabels: {{ include "allot.labels" $c }}
  template:
    metadata:
      labels: {{ include "allot.labels" $c }}
    spec:
      serviceAccountName: {{ include "allot.name" $c }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson $v.nodeSelector }}
      tolerations: {{ toJson $v.tolerations }}
      containers:
        - name: publisher
          image: {{ .Values.image | quote }}
          imagePullPolicy: {{ .Values.imagePullPolicy }}
          args:
            - publish
            - {{ printf "--node-selector=%s" .Values.nodes | quote }}
            {{- if not $v.labels }}
            - --no-labels
            {{- end }}
            {{- if $v.nfd.enabled }}
            - --nfd-namespace={{ $v.nfd.namespace }}
            {{- end }}
            {{- if $v.slinky.enabled }}
            - --slinky-namespace={{ $v.slinky.namespace }}
            - {{ printf "--slinky-pods=%s" $v.slinky.podSelector | quote }}
            - --slinky-set=topologyConfigmapName={{ $v.slinky.configMap }}
            {{- range $key, $value := $v.slinky.params }}
            - {{ printf "--slinky-set=%s=%s" $key (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
            {{- end }}
            {{- end }}
            {{- range concat $v.args (list "--") $v.sources }}
            - {{ quote . }}
            {{- end }}
          resources: {{ toJson $v.resources }}
          securityContext: {{ if $v.securityContext }}{{ toJson $v.securityContext }}{{ else }}{{ include "allot.restricted" . }}{{ end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: topology, mountPath: /etc/allot/topology, readOnly: true}
            {{- if $v.credentialsSecret }}
            - {name: credentials, mountPath: /etc/allot/credentials, readOnly: true}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: topology, configMap: {name: {{ include "allot.name" $c }}}}
        {{- with $v.credentialsSecret }}
        - {name: credentials, secret: {secretName: {{ quote . }}}}
        {{- end }}
{{- end }}
