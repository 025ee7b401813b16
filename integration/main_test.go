package integration

import (
	"testing"

	"github.com/dewar/dewar/integration/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
