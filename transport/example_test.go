package transport_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/allot-sched/allot/transport"
)

func Example() {
	_, ids, err := transport.NewCluster("server", "worker-1")
	if err != nil {
		log.Fatal(err)
	}
	server, err := transport.Listen("127.0.0.1:0", transport.Config{
		Identity: ids[0],
		Handler: func(_ context.Context, req *transport.Request) ([]byte, error) {
			return fmt.Appendf(nil, "%s, %s", req.Body, req.From.Name), nil
		},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	worker, err := transport.Listen("127.0.0.1:0", transport.Config{Identity: ids[1]})
	if err != nil {
		log.Fatal(err)
	}
	defer worker.Close()

	to := transport.Peer{Addr: server.Addr().String(), Name: "server"}
	reply, err := worker.Call(context.Background(), to, []byte("hello"))
	switch {
	case errors.Is(err, transport.ErrNotSent):
		fmt.Println("safe to try again:", err)
	case err != nil:
		fmt.Println("the handler may have run:", err)
	default:
		fmt.Println(string(reply))
	}
	// Output: hello, worker-1
}

// Identities are made once, and each host is given its own as three PEM files.
func ExampleIdentity_PEM() {
	_, ids, err := transport.NewCluster("gpu-1", "gpu-2")
	if err != nil {
		log.Fatal(err)
	}
	cert, key, ca := ids[1].PEM()

	id, err := transport.ParseIdentity(cert, key, ca)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(id.Name())
	// Output: gpu-2
}
