package handshake

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
)

// ErrUntrusted marks a handshake that failed over either end's certificate.
var ErrUntrusted = errors.New("peer is not trusted")

// Name returns the name that a certificate gives its holder.
func Name(cert *x509.Certificate) string {
	if cert.Subject.CommonName == "" && len(cert.DNSNames) > 0 {
		return cert.DNSNames[0]
	}
	return cert.Subject.CommonName
}

// tlsConfig returns settings under which each end must hold a named certificate from roots.
func tlsConfig(own tls.Certificate, roots *x509.CertPool, peerUse x509.ExtKeyUsage) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             []string{"allot/1"},
		SessionTicketsDisabled: true,
		Certificates:           []tls.Certificate{own},
		ClientAuth:             tls.RequireAnyClientCert,
		// Names here are not host names, and one session serves calls that expect
		// different ones. So the chain is verified below, and the name at each call.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			return verify(state.PeerCertificates, roots, peerUse)
		},
	}
}

func verify(chain []*x509.Certificate, roots *x509.CertPool, use x509.ExtKeyUsage) error {
	if len(chain) == 0 || Name(chain[0]) == "" {
		return fmt.Errorf("%w: it has no certificate with a name", ErrUntrusted)
	}
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{use}}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	if _, err := chain[0].Verify(opts); err != nil {
		return fmt.Errorf("%w: certificate of %.300q: %w", ErrUntrusted, Name(chain[0]), err)
	}
	return nil
}
