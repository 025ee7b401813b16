package leader

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const maxSecretBytes = 64 << 10

// ReadSecret returns a principal's secret, which is empty if no file is named. Its
// errors name no file: that may be the secret, given by mistake.
func ReadSecret(principal, name string) (string, error) {
	switch {
	case name == "":
		return "", nil
	case principal == "" || strings.Contains(principal, ":"):
		return "", errors.New("--secret-file needs a --principal, which holds no colon")
	}
	var data []byte
	file, err := os.Open(name)
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, maxSecretBytes+1))
	}
	if err != nil {
		return "", fmt.Errorf("--secret-file cannot be read: %w; name a file that holds the secret", errors.Unwrap(err))
	}
	secret := strings.TrimRight(strings.TrimPrefix(string(data), "\ufeff"), "\r\n")
	if secret == "" || len(data) > maxSecretBytes || strings.Contains(secret, "\n") {
		return "", errors.New("--secret-file must hold the secret alone, on one line")
	}
	return secret, nil
}
