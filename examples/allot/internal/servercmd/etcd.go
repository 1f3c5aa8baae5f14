package servercmd

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/allot-sched/allot/examples/allot/internal/store"
	"github.com/allot-sched/allot/examples/allot/internal/store/etcd"
)

type etcdOptions struct {
	etcd.Config
	ca, cert, key string
}

func (o *etcdOptions) register(cmd *cobra.Command) {
	f := cmd.Flags()
	o.Lease = etcd.DefaultLease
	f.StringSliceVar(&o.Endpoints, "etcd", nil, "etcd's `ENDPOINTS`, with commas between, if the state is kept there")
	f.StringVar(&o.Prefix, "etcd-prefix", etcd.DefaultPrefix, "`PREFIX` of this cluster's keys in etcd")
	f.StringVar(&o.ca, "etcd-cacert", "", "PEM `FILE` with the authority of etcd's certificates")
	f.StringVar(&o.cert, "etcd-cert", "", "PEM `FILE` with a client certificate for etcd")
	f.StringVar(&o.key, "etcd-key", "", "PEM `FILE` with its key")
	cmd.MarkFlagsRequiredTogether("etcd-cert", "etcd-key")
	// An empty --etcd, as from an unset variable, must not start a cluster of its own.
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		f.Visit(func(flag *pflag.Flag) {
			if !o.wanted() && (strings.HasPrefix(flag.Name, "etcd") || flag.Name == "lease") {
				err = fmt.Errorf("--%s was given, but --etcd names no endpoint", flag.Name)
			}
		})
		return err
	}
}

func (o *etcdOptions) wanted() bool { return len(o.Endpoints) > 0 }

func (o *etcdOptions) String() string {
	return fmt.Sprintf("etcd at %s under %s", strings.Join(o.Endpoints, ","), o.Prefix)
}

func (o *etcdOptions) open() (store.Store, error) {
	if o.ca != "" || o.cert != "" {
		// etcd's client would drop the certificates without a word.
		if slices.ContainsFunc(o.Endpoints, func(e string) bool { return strings.HasPrefix(e, "http://") }) {
			return nil, errors.New("--etcd has an http:// endpoint, but certificates were given")
		}
		o.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if o.ca != "" {
		certs, err := os.ReadFile(o.ca)
		if err != nil {
			return nil, fmt.Errorf("--etcd-cacert: %w", err)
		}
		if o.TLS.RootCAs = x509.NewCertPool(); !o.TLS.RootCAs.AppendCertsFromPEM(certs) {
			return nil, fmt.Errorf("--etcd-cacert: %s holds no PEM certificate", o.ca)
		}
	}
	if o.cert != "" {
		// It is read for each connection, so that it can be renewed in place.
		o.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			pair, err := tls.LoadX509KeyPair(o.cert, o.key)
			return &pair, err
		}
		if _, err := o.TLS.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("--etcd-cert: %w", err)
		}
	}
	s, err := etcd.Open(o.Config)
	if err != nil {
		return nil, err
	}
	return s, nil
}
