package announce

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-zookeeper/zk"
)

const maxAuthFile = 64 << 10

// Auth holds the announcer's credentials, and the ACL of the nodes that it creates.
// The zero value is anonymous, and leaves nodes open to all.
type Auth struct {
	identities []identity
	acl        []zk.ACL
}

type identity struct {
	Scheme     string  `json:"scheme"`
	Credential *string `json:"credential"` // may be empty, as for the auth scheme
}

type permissions struct {
	Read   bool `json:"read"`
	Write  bool `json:"write"`
	Create bool `json:"create"`
	Delete bool `json:"delete"`
	Admin  bool `json:"admin"`
}

// LoadAuth reads the file of --announcer-zookeeper-auth-config; an empty path
// gives the zero Auth. Its errors never quote a credential.
func LoadAuth(path string) (Auth, error) {
	if path == "" {
		return Auth{}, nil
	}
	var text []byte
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxAuthFile+1))
	}
	if err != nil {
		return Auth{}, fmt.Errorf("cannot read the ZooKeeper authentication config: %w", err)
	}
	auth, err := parseAuth(text)
	if err != nil {
		return Auth{}, fmt.Errorf("the ZooKeeper authentication config %s is invalid: %w", path, err)
	}
	return auth, nil
}

func parseAuth(text []byte) (Auth, error) {
	if len(text) > maxAuthFile {
		return Auth{}, fmt.Errorf("it is larger than %d KiB", maxAuthFile>>10)
	}
	var file struct {
		Auth []identity `json:"auth"`
		ACL  []struct {
			identity
			Permissions *permissions `json:"permissions"`
		} `json:"acl"`
	}
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&file); err != nil {
		return Auth{}, fmt.Errorf(`want a JSON object with the lists "auth" and "acl": %w`, err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return Auth{}, errors.New("something follows the JSON object")
	}

	auth := Auth{identities: file.Auth}
	for i, id := range file.Auth {
		if id.Scheme == "" || id.Credential == nil {
			return Auth{}, fmt.Errorf("auth[%d] needs a scheme and a credential", i)
		}
	}
	for i, entry := range file.ACL {
		if entry.Scheme == "" || entry.Credential == nil || entry.Permissions == nil {
			return Auth{}, fmt.Errorf("acl[%d] needs a scheme, a credential and permissions", i)
		}
		acl := zk.ACL{Perms: entry.Permissions.mask(), Scheme: entry.Scheme, ID: *entry.Credential}
		if acl.Scheme == "digest" {
			user, password, ok := strings.Cut(acl.ID, ":")
			if !ok {
				return Auth{}, fmt.Errorf("acl[%d]: a digest credential has the form USER:PASSWORD", i)
			}
			acl = zk.DigestACL(acl.Perms, user, password)[0]
		}
		auth.acl = append(auth.acl, acl)
	}
	return auth, nil
}

func (p permissions) mask() (mask int32) {
	for bit, granted := range map[int32]bool{
		zk.PermRead: p.Read, zk.PermWrite: p.Write, zk.PermCreate: p.Create, zk.PermDelete: p.Delete, zk.PermAdmin: p.Admin,
	} {
		if granted {
			mask |= bit
		}
	}
	return mask
}
