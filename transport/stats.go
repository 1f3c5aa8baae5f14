package transport

// Stats is a view of an endpoint at one moment. Unsigned fields count from Listen.
type Stats struct {
	CallsStarted uint64 // Calls that had a valid address and size.
	CallsFailed  uint64 // Those that got no reply. A handler's error is a reply.
	CallsServed  uint64 // Requests given to the handler.

	PacketsSent     uint64 // Not counting handshakes.
	PacketsReceived uint64
	PacketsRefused  uint64 // Malformed, forged, repeated, or of an unknown session.

	BytesSent     uint64 // Of messages, each byte once.
	BytesReceived uint64 // Likewise.
	BytesResent   uint64
	Backoffs      uint64 // Times that loss or ECN shrank a sender's window.

	Peers        int   // Open sessions. Two peers that dial each other at once have two.
	OpenCalls    int   // Calls in progress from this endpoint.
	OpenRequests int   // Calls in progress to it, until their replies are acknowledged.
	Memory       int64 // Bytes held, out of Config.MaxMemory.
	// LinkRate is the hint or the estimate, in bits per second. It is zero until
	// traffic has shown something, and is a lower bound until the link has been full.
	LinkRate int64
}

// Stats returns the endpoint's counters. It takes the endpoint's lock for a moment.
func (e *Endpoint) Stats() Stats {
	e.mu.Lock()
	s := e.core.Stats()
	e.mu.Unlock()
	return Stats{
		CallsStarted: s.CallsStarted, CallsFailed: s.CallsFailed, CallsServed: s.CallsServed,
		PacketsSent: s.PacketsSent, PacketsReceived: s.PacketsReceived, PacketsRefused: s.PacketsRefused,
		BytesSent: s.BytesSent, BytesReceived: s.BytesReceived, BytesResent: s.BytesResent, Backoffs: s.Backoffs,
		Peers: s.Sessions, OpenCalls: s.Calls, OpenRequests: s.Requests, Memory: s.Memory, LinkRate: int64(s.LinkRate * 8),
	}
}
