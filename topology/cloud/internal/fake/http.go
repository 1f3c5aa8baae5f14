package fake

import (
	"crypto"
	"crypto/hmac"
	"crypto/rsa"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// HTTP serves every API but Nebius's, and returns its address. Project,
// tenancy, workspace and organization are all "ours"; the region is "r-1".
func (l *Listing) HTTP(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /{$}", l.aws)
	mux.HandleFunc("GET /compute/v1/projects/ours/zones/r-1/instances", l.google(`{"items": [%s], "nextPageToken": %q}`))
	mux.HandleFunc("GET /compute/v1/projects/ours/aggregated/instances",
		l.google(`{"items": {"zones/r-0": {}, "zones/r-1": {"instances": [%s]}}, "nextPageToken": %q}`))
	mux.HandleFunc("POST /google/token", googleToken)
	mux.HandleFunc("GET /20160918/", l.oracle)
	mux.HandleFunc("GET /api/v1/topology/instance", l.lambda)
	mux.HandleFunc("POST /api/v1/oidc/token", l.lambdaToken)
	mux.HandleFunc("GET /v2/topology", l.nscale)
	for path, reply := range map[string]string{"/v1/instance-data/parent_id": "ours", "/v1/iam/sa/token/access_token": Token} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Metadata") == "true" {
				fmt.Fprintln(w, reply)
			}
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

func bearer(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+Token }

func join(rows []machine, format func(m machine) string) string {
	var parts []string
	for _, m := range rows {
		parts = append(parts, format(m))
	}
	return strings.Join(parts, ",")
}

func (l *Listing) aws(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	form, _ := url.ParseQuery(string(body))
	if !l.admit(w, r, signedForAWS(r, body) && form.Get("Action") == "DescribeInstanceTopology" && form.Has("MaxResults")) {
		return
	}
	rows, next := l.page(form.Get("NextToken"))
	fmt.Fprint(w, "<DescribeInstanceTopologyResponse><instanceSet>")
	for _, m := range rows {
		fmt.Fprintf(w, `<item><instanceId>%s</instanceId><capacityBlockId>%s</capacityBlockId>
			<networkNodeSet><item>top</item><item>mid</item><item>%s</item></networkNodeSet></item>`, m.id, m.domain, m.leaf)
	}
	fmt.Fprintf(w, "</instanceSet><nextToken>%s</nextToken></DescribeInstanceTopologyResponse>", next)
}

var awsSignature = regexp.MustCompile(`Credential=` + KeyID + `/(\d+/r-1/ec2/aws4_request), SignedHeaders=(\S+), Signature=(\w+)`)

// signedForAWS checks Signature Version 4.
func signedForAWS(r *http.Request, body []byte) bool {
	m := awsSignature.FindStringSubmatch(r.Header.Get("Authorization"))
	if m == nil {
		return false
	}
	request := "POST\n/\n\n"
	for name := range strings.SplitSeq(m[2], ";") {
		request += name + ":" + header(r, name) + "\n"
	}
	request += fmt.Sprintf("\n%s\n%x", m[2], sha256.Sum256(body))
	signed := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), m[1], sha256.Sum256([]byte(request)))
	key := []byte("AWS4" + Secret)
	for _, part := range append(strings.Split(m[1], "/"), signed) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key) == m[3]
}

func header(r *http.Request, name string) string {
	switch name {
	case "host":
		return r.Host
	case "(request-target)":
		return strings.ToLower(r.Method) + " " + r.RequestURI
	}
	return r.Header.Get(name)
}

func signedByKey(text string, signature []byte) bool {
	sum := sha256.Sum256([]byte(text))
	return rsa.VerifyPKCS1v15(&Key().PublicKey, crypto.SHA256, sum[:], signature) == nil
}

func signedJWT(jwt string) bool {
	at := strings.LastIndexByte(jwt, '.')
	signature, _ := base64.RawURLEncoding.DecodeString(jwt[at+1:])
	return at > 0 && signedByKey(jwt[:at], signature)
}

func (l *Listing) google(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !l.admit(w, r, bearer(r)) {
			return
		}
		rows, next := l.page(r.FormValue("pageToken"))
		fmt.Fprintf(w, reply, join(rows, func(m machine) string {
			return fmt.Sprintf(`{"id": %q, "name": "vm%[1]s", "machineType": %q,
				"resourceStatus": {"physicalHostTopology": {"cluster": "top", "block": "mid", "subblock": %q}}}`,
				m.id, map[bool]string{true: "types/a4x-highgpu-4g", false: "types/a4-highgpu-8g"}[m.domain != ""], m.leaf)
		}), next)
	}
}

func googleToken(w http.ResponseWriter, r *http.Request) {
	if !signedJWT(r.FormValue("assertion")) {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, Token)
}

var oracleSignature = regexp.MustCompile(`headers="([^"]+)",keyId="ours/user/` + KeyID + `",algorithm="rsa-sha256",signature="([^"]+)"`)

func signedForOracle(r *http.Request) bool {
	m := oracleSignature.FindStringSubmatch(r.Header.Get("Authorization"))
	if m == nil {
		return false
	}
	var lines []string
	for name := range strings.FieldsSeq(m[1]) {
		lines = append(lines, name+": "+header(r, name))
	}
	signature, _ := base64.StdEncoding.DecodeString(m[2])
	return signedByKey(strings.Join(lines, "\n"), signature)
}

func (l *Listing) oracle(w http.ResponseWriter, r *http.Request) {
	if !l.admit(w, r, signedForOracle(r)) {
		return
	}
	switch resource := strings.TrimPrefix(r.URL.Path, "/20160918/"); {
	case resource == "availabilityDomains" && r.FormValue("compartmentId") == "ours":
		fmt.Fprint(w, `[{"name": "AD-1"}, {"name": "AD-2"}]`)
	case resource == "computeHosts" && r.FormValue("availabilityDomain") == "AD-1":
		fmt.Fprint(w, `{"items": [{"id": "an empty host", "localBlockId": "leaf9"}]}`)
	case resource == "computeHosts":
		rows, next := l.page(r.FormValue("page"))
		if next != "" {
			w.Header().Set("opc-next-page", next)
		}
		fmt.Fprintf(w, `{"items": [%s]}`, join(rows, func(m machine) string {
			return fmt.Sprintf(`{"id": "host%s", "instanceId": %[1]q, "localBlockId": %q, "networkBlockId": "mid",
				"hpcIslandId": "top", "gpuMemoryFabricId": %q}`, m.id, m.leaf, m.domain)
		}))
	case strings.HasPrefix(resource, "computeHosts/host"):
		fmt.Fprintf(w, `{"additionalData": {"locationDetails": {"rack": "rack%s"}}}`, resource[len(resource)-1:])
	default:
		http.NotFound(w, r)
	}
}

func (l *Listing) lambda(w http.ResponseWriter, r *http.Request) {
	// A token from an exchange lasts for one call.
	current := r.Header.Get("Authorization") == fmt.Sprint("Bearer brief", l.Calls.Load())
	if !l.admit(w, r, (bearer(r) || current) && r.FormValue("workspace_id") == "ours" && r.FormValue("region") == "r-1") {
		return
	}
	rows, next := l.page(r.FormValue("page_token"))
	token := "null"
	if next != "" {
		token = strconv.Quote(next)
	}
	fmt.Fprintf(w, `{"data": [%s], "page_token": %s}`, join(rows, func(m machine) string {
		nvlink := "null"
		if m.domain != "" {
			nvlink = fmt.Sprintf(`{"domain_id": %q, "clique_id": 7}`, m.domain)
		}
		return fmt.Sprintf(`{"id": %q, "networkPath": [{"id": %q}, {"id": "mid"}, {"id": "top"}], "nvlink": %s}`, m.id, m.leaf, nvlink)
	}), token)
}

func (l *Listing) lambdaToken(w http.ResponseWriter, r *http.Request) {
	var body map[string]string
	if json.NewDecoder(r.Body).Decode(&body) != nil || body["token"] != Secret || body["identity_lrn"] != KeyID {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	fmt.Fprintf(w, `{"data": {"access_token": "brief%d", "expires_in": 3600}}`, l.Calls.Load())
}

// nscale gives two rows at most, whatever the limit, and when it loops it
// ignores the offset.
func (l *Listing) nscale(w http.ResponseWriter, r *http.Request) {
	if !l.admit(w, r, bearer(r) && r.Header.Get("X-Organization") == "ours" && r.Header.Get("X-Region") == "r-1") {
		return
	}
	offset, _ := strconv.Atoi(r.FormValue("offset"))
	if l.Loop {
		offset = 0
	}
	fmt.Fprintf(w, `{"results": [%s]}`, join(machines[offset:min(offset+2, len(machines))], func(m machine) string {
		return fmt.Sprintf(`{%q: %q, "network_node_path": ["top", "mid", %q], "block_id": %q}`,
			map[bool]string{true: "server_id", false: "instance_id"}[offset == 0], m.id, m.leaf, m.domain)
	}))
}
