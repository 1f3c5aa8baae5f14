//go:build !linux

package udp

import "net"

func newNative(conn *net.UDPConn, info Info, opts Options) (Socket, error) {
	return newPortable(conn, info, opts), nil
}

func newNativeAlarm() (Alarm, error) { return newPortableAlarm(), nil }
