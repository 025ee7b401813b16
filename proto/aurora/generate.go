// Package aurora is the wire format of the payload that Aurora's scheduler sends
// to its executor, generated from aurora.thrift.
package aurora

//go:generate thrift --gen go:skip_remote -out .. aurora.thrift
//go:generate rm GoUnusedProtection__.go aurora-consts.go
//go:generate gofmt -w aurora.go
