package handshake

import "crypto/x509"

// Name returns the name that a certificate gives its holder.
func Name(cert *x509.Certificate) string {
	if cert.Subject.CommonName == "" && len(cert.DNSNames) > 0 {
		return cert.DNSNames[0]
	}
	return cert.Subject.CommonName
}
