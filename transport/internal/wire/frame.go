package wire

import "encoding/binary"

// Kind is the type of a frame.
type Kind uint8

// The frames, each with the fields of [Frame] that it carries.
const (
	Padding  Kind = iota // The rest of the packet is to be ignored.
	Data                 // ID, Length, Offset, Unscheduled if Head, Bytes.
	Grant                // ID, Offset below which to send, Length received so far, Level.
	Resend               // ID, Offset, Length.
	Busy                 // ID: the call is known, and there is nothing to send for it.
	Done                 // ID: the caller has its reply, or has given up.
	Reject               // ID, Code.
	Ping                 // ID to be echoed.
	Pong                 // ID.
	Probe                // Length of the packet, which is padded.
	ProbeAck             // Length.
	Tune                 // ID of this version of Tuning.
	Tuned                // ID.
	Close                // ID from which on no request was seen.
	kinds
)

// Flags qualify a frame.
type Flags uint8

// All flags apply to Data. Grant and Resend take Reply, and Grant takes Fence.
const (
	Reply  Flags = 1 << iota // The message is the reply, not the request.
	Failed                   // The reply is the text of an error.
	Incast                   // The reply is to wait for a grant unless it fits one packet.
	Fence                    // Data: all below Offset was sent earlier. Grant: asks for such a frame.
	Head                     // Unscheduled is present.
)

// Code is the reason in a Reject.
type Code uint8

// After the first four reasons, the handler is known not to have run.
const (
	RequestTooLarge Code = iota + 1
	NoHandler
	Draining
	Stalled
	ReplyTooLarge
	Forgotten
)

// Tuning tells a sender what it may send without a grant.
type Tuning struct {
	Unscheduled int // Bytes of each message.
	Burst       int // Bytes of all messages not yet answered.
	// Cutoffs[i] is the longest message whose unscheduled bytes take level Top-i.
	Cutoffs [Top]int
}

// Level returns the priority of the unscheduled bytes of a message.
func (t *Tuning) Level(length int) uint8 {
	for i, cutoff := range &t.Cutoffs {
		if length <= cutoff {
			return uint8(Top - i)
		}
	}
	return 0
}

// Frame is one item in a sealed packet.
type Frame struct {
	Kind        Kind
	Flags       Flags
	Level       uint8
	Code        Code
	ID          uint64
	Offset      int
	Length      int
	Unscheduled int
	Bytes       []byte
	Tuning      *Tuning
}

const (
	dataBit   = 0x80 // Set in the first byte of Data, whose other bits are flags.
	replyBit  = 0x40
	fenceBit  = 0x20
	kindMask  = 0x1f
	dataFlags = Reply | Failed | Incast | Fence | Head

	// MaxDataHeader bounds what a Data frame takes besides its Bytes.
	MaxDataHeader = 1 + binary.MaxVarintLen64 + 3*binary.MaxVarintLen32 + 2
	// MaxDone bounds the length of a Done frame.
	MaxDone = 1 + binary.MaxVarintLen64
)

func appendInt(b []byte, n int) []byte { return binary.AppendUvarint(b, uint64(n)) }

// Append appends the frame.
func (f *Frame) Append(b []byte) []byte {
	if f.Kind == Data {
		return AppendBytes(f.AppendDataHeader(b), f.Bytes)
	}
	first := byte(f.Kind)
	if f.Flags&Reply != 0 {
		first |= replyBit
	}
	if f.Flags&Fence != 0 {
		first |= fenceBit
	}
	b = append(b, first)
	switch f.Kind {
	case Padding:
		return b
	case Probe, ProbeAck:
		return appendInt(b, f.Length)
	}
	b = binary.AppendUvarint(b, f.ID)
	switch f.Kind {
	case Grant:
		b = append(appendInt(appendInt(b, f.Offset), f.Length), f.Level)
	case Resend:
		b = appendInt(appendInt(b, f.Offset), f.Length)
	case Reject:
		b = append(b, byte(f.Code))
	case Tune:
		b = appendInt(appendInt(b, f.Tuning.Unscheduled), f.Tuning.Burst)
		for _, cutoff := range f.Tuning.Cutoffs {
			b = appendInt(b, cutoff)
		}
	}
	return b
}

// AppendDataHeader appends a Data frame up to its Bytes, so that the caller can
// see how many fit. [AppendBytes] completes it.
func (f *Frame) AppendDataHeader(b []byte) []byte {
	b = binary.AppendUvarint(append(b, dataBit|byte(f.Flags)), f.ID)
	b = appendInt(appendInt(b, f.Length), f.Offset)
	if f.Flags&Head != 0 {
		b = appendInt(b, f.Unscheduled)
	}
	return b
}

// AppendBytes appends two bytes of length, and then data.
func AppendBytes(b, data []byte) []byte {
	return append(binary.BigEndian.AppendUint16(b, uint16(len(data))), data...)
}

// Parse decodes the first frame of b into f, and returns the rest. Bytes points into b.
func (f *Frame) Parse(b []byte) (rest []byte, err error) {
	r := reader{b: b}
	first := r.byte()
	*f = Frame{}
	if first&dataBit != 0 {
		f.parseData(Flags(first)&dataFlags, &r)
	} else {
		f.parseControl(first, &r)
	}
	if r.bad {
		return nil, ErrMalformed
	}
	return r.b, nil
}

func (f *Frame) parseData(flags Flags, r *reader) {
	f.Kind, f.Flags, f.ID, f.Length, f.Offset = Data, flags, r.id(), r.int(), r.int()
	if flags&Head != 0 {
		f.Unscheduled = r.int()
	}
	size := int(r.byte())<<8 | int(r.byte())
	if size > len(r.b) || size > f.Length-f.Offset || f.Unscheduled > f.Length {
		r.bad = true
		return
	}
	f.Bytes, r.b = r.b[:size], r.b[size:]
}

func (f *Frame) parseControl(first byte, r *reader) {
	f.Kind = Kind(first & kindMask)
	if first&replyBit != 0 {
		f.Flags |= Reply
	}
	if first&fenceBit != 0 {
		f.Flags |= Fence
	}
	switch f.Kind {
	case Padding:
		r.b = nil
	case Grant:
		f.ID, f.Offset, f.Length, f.Level = r.id(), r.int(), r.int(), r.byte()
		r.bad = r.bad || f.Level > Top
	case Resend:
		f.ID, f.Offset, f.Length = r.id(), r.int(), r.int()
		r.bad = r.bad || f.Length > MaxMessage-f.Offset
	case Reject:
		f.ID, f.Code = r.id(), Code(r.byte())
	case Probe, ProbeAck:
		f.Length = r.int()
	case Tune:
		f.ID, f.Tuning = r.id(), &Tuning{Unscheduled: r.int(), Burst: r.int()}
		for i := range f.Tuning.Cutoffs {
			f.Tuning.Cutoffs[i] = r.int()
		}
	default:
		f.ID = r.id()
		r.bad = r.bad || f.Kind == Data || f.Kind >= kinds
	}
}

// reader consumes fields, and remembers whether any was missing or out of range.
type reader struct {
	b   []byte
	bad bool
}

func (r *reader) byte() byte {
	if len(r.b) == 0 {
		r.bad = true
		return 0
	}
	v := r.b[0]
	r.b = r.b[1:]
	return v
}

func (r *reader) uvarint(limit uint64) uint64 {
	v, n := binary.Uvarint(r.b)
	if n <= 0 || v > limit {
		r.bad = true
		return 0
	}
	r.b = r.b[n:]
	return v
}

func (r *reader) id() uint64 { return r.uvarint(1 << 62) }
func (r *reader) int() int   { return int(r.uvarint(MaxMessage)) }
