package transport

import (
	"bytes"
	"crypto/ed25519"
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestJoiningWithOnesOwnKey(t *testing.T) {
	ca, err := ParseCA(testCA().CertPEM(), testCA().KeyPEM())
	require.NoError(t, err)
	public, private, err := ed25519.GenerateKey(rand.Reader)
	require.NoError(t, err)
	cert, err := ca.Issue("joiner", public, time.Hour)
	require.NoError(t, err)
	id, err := ParseIdentity(cert, keyPEM(private), ca.CertPEM())
	require.NoError(t, err)

	saved := func(text []byte) []byte { // As an editor on Windows would.
		return append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(text, []byte("\n"), []byte("\r\n"))...)
	}
	cert, key, roots := id.PEM()
	id, err = ParseIdentity(saved(cert), saved(key), saved(roots))
	require.NoError(t, err)
	joiner := open(t, "", Config{Identity: id, Handler: echo})
	requireEcho(t, open(t, "old hand", Config{}), Peer{Addr: joiner.Addr().String(), Name: "joiner"}, 10)
}

func TestBadCertificates(t *testing.T) {
	ca, ids, err := NewCluster("a", "b")
	require.NoError(t, err)
	cert, key, roots := ids[0].PEM()
	_, otherKey, _ := ids[1].PEM()
	_, err = ParseIdentity(cert, otherKey, roots)
	assert.ErrorContains(t, err, "does not match")
	_, err = ParseIdentity(cert, key, nil)
	assert.ErrorContains(t, err, "no CA certificate")
	_, err = ParseCA(cert, key)
	assert.ErrorContains(t, err, "not an authority")
	for _, name := range []string{"", strings.Repeat("x", 256), "\xff"} {
		_, err = ca.NewIdentity(name)
		assert.ErrorContains(t, err, "1 to 255 bytes")
	}
	_, err = ca.Issue("a", nil, 0)
	assert.Error(t, err)
}

func TestUntrustedPeers(t *testing.T) {
	member := open(t, "member", Config{Handler: echo})

	// Each of these trusts the member, so that only the member's own check is tried.
	_, strangers, err := NewCluster("member")
	require.NoError(t, err)
	cert, key, _ := strangers[0].PEM()
	stranger, err := ParseIdentity(cert, key, testCA().CertPEM())
	require.NoError(t, err)
	cert, err = testCA().Issue("member", stranger.pair.Leaf.PublicKey, time.Nanosecond)
	require.NoError(t, err)
	expired, err := ParseIdentity(cert, key, testCA().CertPEM())
	require.NoError(t, err)

	for problem, id := range map[string]*Identity{"unknown authority": stranger, "expired": expired} {
		outsider := open(t, "", Config{Identity: id, Handler: echo})
		for _, pair := range [][2]*Endpoint{{outsider, member}, {member, outsider}} {
			_, err := pair[0].Call(t.Context(), peerOf(pair[1]), nil)
			requireFailure(t, err, ErrNotSent, ErrUntrusted)
			assert.ErrorContains(t, err, problem)
		}
	}
	assert.Zero(t, member.Stats().Peers)

	client := open(t, "client", Config{})
	_, err = client.Call(t.Context(), Peer{Addr: member.Addr().String(), Name: "server"}, []byte("for the server alone"))
	requireFailure(t, err, ErrNotSent, ErrUntrusted)
	assert.ErrorContains(t, err, `"member"`)
	assert.Zero(t, client.Stats().BytesSent)
}
