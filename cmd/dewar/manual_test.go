package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/dewar/dewar/internal/testutil/testenv"
)

const repository = "../.."

func TestEveryHelpHasAnExampleWithRealFlags(t *testing.T) {
	root := newRoot()
	for _, cmd := range append(root.Commands(), root) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()+" ") && !strings.HasSuffix(cmd.Example, cmd.CommandPath()) {
			t.Errorf("%s --help has no example of it", cmd.CommandPath())
		}
		wantKnownFlags(t, cmd.CommandPath()+" --help", cmd.Example)
	}
}

func TestEveryVisibleFlagIsDocumented(t *testing.T) {
	var manual strings.Builder
	for _, page := range pages(t) {
		if filepath.Base(filepath.Dir(page)) == "docs" {
			manual.WriteString(testenv.Read(t, page))
		}
	}
	documented := flagsIn(manual.String())
	for _, cmd := range newRoot().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if !flag.Hidden && !slices.Contains(documented, flag.Name) {
				t.Errorf("docs/ says nothing of %s --%s", cmd.CommandPath(), flag.Name)
			}
		})
	}
}

func TestCommandLinesInPagesHaveRealFlags(t *testing.T) {
	for _, page := range pages(t) {
		wantKnownFlags(t, page, testenv.Read(t, page))
	}
}

func TestEveryRelativeLinkResolves(t *testing.T) {
	link := regexp.MustCompile(`\]\(([^)\s]+)\)`)
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			name, anchor, _ := strings.Cut(match[1], "#")
			target := page
			if name != "" {
				target = filepath.Join(filepath.Dir(page), name)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if anchor != "" && !slices.Contains(anchors(prose(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestArchitectureNamesEveryInternalPackage(t *testing.T) {
	page := testenv.Read(t, repository, "docs/architecture.md")
	for _, pattern := range []string{"internal/*", "*/internal/*"} {
		dirs, err := filepath.Glob(filepath.Join(repository, pattern))
		testenv.Must(t, err)
		for _, dir := range dirs {
			if !strings.Contains(page, "`"+filepath.Base(dir)+"`") {
				t.Errorf("docs/architecture.md does not name %s", dir)
			}
		}
	}
}

// pages returns the paths of the repository's own Markdown files.
func pages(t *testing.T) (paths []string) {
	t.Helper()
	testenv.Must(t, filepath.WalkDir(repository, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", ".cache", "dist", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case filepath.Ext(path) == ".md":
			paths = append(paths, path)
		}
		return nil
	}))
	if len(paths) == 0 {
		t.Fatal("found no Markdown")
	}
	return paths
}

// prose returns a page without its fenced code.
func prose(t *testing.T, page string) string {
	t.Helper()
	return regexp.MustCompile("(?ms)^ *```.*?^ *```").ReplaceAllString(testenv.Read(t, page), "")
}

// anchors returns what GitHub calls each heading.
func anchors(text string) (names []string) {
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	seen := map[string]int{}
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// flagsIn returns the names of the long flags in text, spelled with dashes.
func flagsIn(text string) (names []string) {
	for _, match := range regexp.MustCompile(`--([a-z][\w-]*)`).FindAllStringSubmatch(text, -1) {
		names = append(names, strings.ReplaceAll(match[1], "_", "-"))
	}
	return names
}

// wantKnownFlags checks each "dewar COMMAND ..." in text, up to the end of its
// line, its code span or its own arguments.
func wantKnownFlags(t *testing.T, where, text string) {
	t.Helper()
	for _, cmd := range newRoot().Commands() {
		cmd.InitDefaultHelpFlag()
		for _, line := range regexp.MustCompile(cmd.CommandPath()+" [^\n`|'\"]*").FindAllString(text, -1) {
			own, _, _ := strings.Cut(line, " -- ")
			for _, name := range flagsIn(own) {
				if cmd.Flags().Lookup(name) == nil {
					t.Errorf("%s: %q has the unknown flag --%s", where, line, name)
				}
			}
		}
	}
}
