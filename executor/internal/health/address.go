package health

import (
	"fmt"

	"github.com/dewar/dewar/internal/sys/loopback"
)

func newURL(scheme, host string, port int, path string) (loopback.URL, error) {
	if err := checkPort(port); err != nil {
		return loopback.URL{}, err
	}
	return loopback.NewURL(scheme, host, port, path)
}

func checkPort(port int) error {
	if port < 1 || port > 65535 {
		return fmt.Errorf("the check's port is %d, but must be from 1 to 65535", port)
	}
	return nil
}
