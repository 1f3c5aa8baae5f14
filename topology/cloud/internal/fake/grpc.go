package fake

import (
	"context"
	"net"
	"slices"
	"testing"

	common "github.com/nebius/gosdk/proto/nebius/common/v1"
	compute "github.com/nebius/gosdk/proto/nebius/compute/v1"
	iam "github.com/nebius/gosdk/proto/nebius/iam/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// GRPC serves Nebius's API for the project "ours", and returns its address.
func (l *Listing) GRPC(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	compute.RegisterInstanceServiceServer(server, instances{listing: l})
	iam.RegisterTokenExchangeServiceServer(server, tokens{})
	go server.Serve(listener) //nolint:errcheck // It fails only by being stopped.
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

type instances struct {
	compute.UnimplementedInstanceServiceServer
	listing *Listing
}

func (s instances) List(ctx context.Context, r *compute.ListInstancesRequest) (*compute.ListInstancesResponse, error) {
	if given := metadata.ValueFromIncomingContext(ctx, "authorization"); !slices.Contains(given, "Bearer "+Token) || r.GetParentId() != "ours" {
		return nil, status.Errorf(codes.Unauthenticated, "refused: %s", given)
	}
	if s.listing.busy() {
		return nil, status.Error(map[int]codes.Code{429: codes.ResourceExhausted, 503: codes.Unavailable}[s.listing.Busy], "busy")
	}
	rows, next := s.listing.page(r.GetPageToken())
	reply := &compute.ListInstancesResponse{NextPageToken: next}
	for _, m := range rows {
		reply.Items = append(reply.Items, &compute.Instance{
			Metadata: &common.ResourceMetadata{Id: m.id, Name: "vm" + m.id},
			Spec:     &compute.InstanceSpec{NvlInstanceGroupId: m.domain},
			Status: &compute.InstanceStatus{GpuClusterTopology: &compute.InstanceStatus_InfinibandTopologyPath{
				InfinibandTopologyPath: &compute.InstanceStatusInfinibandTopologyPath{Path: []string{"top", "mid", m.leaf}},
			}},
		})
	}
	return reply, nil
}

type tokens struct {
	iam.UnimplementedTokenExchangeServiceServer
}

func (tokens) Exchange(_ context.Context, r *iam.ExchangeTokenRequest) (*iam.CreateTokenResponse, error) {
	if !signedJWT(r.GetSubjectToken()) {
		return nil, status.Error(codes.Unauthenticated, "bad signature")
	}
	return &iam.CreateTokenResponse{AccessToken: Token, TokenType: "Bearer", ExpiresIn: 3600}, nil
}
