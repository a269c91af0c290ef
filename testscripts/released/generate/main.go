// Command generate writes a Go test that compiles only while every exported name of a release
// keeps its type.
//
//	go run ./testscripts/released/generate SOURCE-OF-THE-RELEASE OUTPUT-FILE
package main

import (
	"bytes"
	"fmt"
	"go/format"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"log"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
)

var publicPackages = []string{"agentbox/completions", "agentbox/configs", "agentbox/devcontainer", "agentbox/launcher", "agentbox/runtime"}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: generate SOURCE-OF-THE-RELEASE OUTPUT-FILE")
	}
	err := generate(os.Args[1], os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
}

func generate(sourceDir, outputFile string) error {
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return openExportData(sourceDir, path)
	})
	w := &writer{imports: map[string]bool{}, internalTypes: map[string]*types.Named{}}
	for _, path := range publicPackages {
		pkg, err := compiled.Import(path)
		if err != nil {
			return err
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				w.writeObject(pkg.Scope().Lookup(name))
			}
		}
	}
	for _, alias := range slices.Sorted(maps.Keys(w.internalTypes)) {
		w.writeFieldsOfInternalType(alias)
	}
	source, err := format.Source(w.file())
	if err != nil {
		return err
	}
	return os.WriteFile(outputFile, source, 0o644)
}

// openExportData compiles a package and opens the compiler's description of it.
func openExportData(sourceDir, path string) (io.ReadCloser, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	list.Dir = sourceDir
	list.Stderr = os.Stderr
	file, err := list.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}

// writer collects the parts of the generated file.
type writer struct {
	declarations, constants bytes.Buffer
	imports                 map[string]bool
	// internalTypes are the types of internal packages that the public ones mention, by their alias.
	internalTypes map[string]*types.Named
}

func (w *writer) declare(format string, args ...any) {
	fmt.Fprintf(&w.declarations, format+"\n", args...)
}

func (w *writer) writeObject(object types.Object) {
	name := w.qualify(object.Pkg()) + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		w.writeConstant(name, object)
	case *types.Var:
		w.declare("\nvar _ *%s = &%s", w.spell(object.Type()), name)
	case *types.Func:
		w.declare("\nvar _ %s = %s", w.spell(object.Type()), name)
	case *types.TypeName:
		w.writeType(name, object.Type())
	}
}

func (w *writer) writeConstant(name string, constant *types.Const) {
	typeName := w.spell(types.Default(constant.Type()))
	if types.Default(constant.Type()) == constant.Type() {
		w.declare("\nconst _ %s = %s", typeName, name)
	} else {
		// Only an untyped constant can be assigned to a new type.
		w.declare("\nfunc _() {\ntype other %s\nconst _ other = %s\n}", typeName, name)
	}
	fmt.Fprintf(&w.constants, "expectValue(t, %q, %s, %s)\n", name, name, constant.Val().ExactString())
}

func (w *writer) writeType(name string, typ types.Type) {
	w.declare("\nfunc _(value %s) {", name)
	if types.Comparable(typ) {
		w.declare("_ = value == value")
	}
	if structure, ok := typ.Underlying().(*types.Struct); ok {
		for field := range structure.Fields() {
			if field.Exported() {
				// The pointer holds the exact type. The literal holds that the field is not a promoted one.
				w.declare("var _ *%s = &value.%s", w.spell(field.Type()), field.Name())
				w.declare("_ = %s{%s: value.%[2]s}", name, field.Name())
			}
			if field.Embedded() {
				w.writePromotedFields(typ, field)
			}
		}
	} else {
		w.declare("var _ %s = %s(value)", name, "("+w.spell(typ.Underlying())+")")
	}
	valueMethods := types.NewMethodSet(typ)
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if !method.Obj().Exported() {
			continue
		}
		w.declare("var _ %s = value.%s", w.spell(method.Type()), method.Obj().Name())
		if valueMethods.Lookup(nil, method.Obj().Name()) != nil {
			w.declare("_ = %s.%s", name, method.Obj().Name())
		}
	}
	w.declare("}")
}

func (w *writer) writePromotedFields(outer types.Type, embedded *types.Var) {
	structure, ok := embedded.Type().Underlying().(*types.Struct)
	if !ok {
		return
	}
	for field := range structure.Fields() {
		selected, _, _ := types.LookupFieldOrMethod(outer, true, nil, field.Name())
		if field.Exported() && selected == field {
			w.declare("var _ *%s = &value.%s", w.spell(field.Type()), field.Name())
		}
	}
}

// writeFieldsOfInternalType holds the fields that a caller can reach without naming their struct,
// such as Launcher.Streams.Out. A field of yet another internal type only has to exist.
func (w *writer) writeFieldsOfInternalType(alias string) {
	structure, ok := w.internalTypes[alias].Underlying().(*types.Struct)
	if !ok {
		return
	}
	w.declare("\nfunc _(value %s) {", alias)
	for field := range structure.Fields() {
		switch {
		case !field.Exported():
		case strings.Contains(field.Type().String(), "agentbox/internal/"):
			w.declare("_ = value.%s", field.Name())
		default:
			w.declare("var _ *%s = &value.%s", w.spell(field.Type()), field.Name())
		}
	}
	w.declare("}")
}

// spell returns a type as Go source, with an alias in place of each internal type.
func (w *writer) spell(typ types.Type) string {
	return types.TypeString(w.aliasInternalTypes(typ), w.qualify)
}

func (w *writer) aliasInternalTypes(typ types.Type) types.Type {
	switch typ := types.Unalias(typ).(type) {
	case *types.Named:
		pkg := typ.Obj().Pkg()
		if pkg == nil || !strings.HasPrefix(pkg.Path(), "agentbox/internal/") {
			return typ
		}
		alias := pkg.Name() + typ.Obj().Name()
		w.internalTypes[alias] = typ
		return types.NewAlias(types.NewTypeName(token.NoPos, nil, alias, nil), typ)
	case *types.Pointer:
		return types.NewPointer(w.aliasInternalTypes(typ.Elem()))
	case *types.Slice:
		return types.NewSlice(w.aliasInternalTypes(typ.Elem()))
	case *types.Map:
		return types.NewMap(w.aliasInternalTypes(typ.Key()), w.aliasInternalTypes(typ.Elem()))
	case *types.Signature:
		return types.NewSignatureType(nil, nil, nil, w.aliasTuple(typ.Params()), w.aliasTuple(typ.Results()), typ.Variadic())
	default:
		return typ
	}
}

func (w *writer) aliasTuple(tuple *types.Tuple) *types.Tuple {
	var unnamed []*types.Var
	for variable := range tuple.Variables() {
		unnamed = append(unnamed, types.NewParam(token.NoPos, nil, "", w.aliasInternalTypes(variable.Type())))
	}
	return types.NewTuple(unnamed...)
}

func (w *writer) qualify(pkg *types.Package) string {
	w.imports[pkg.Path()] = true
	return pkg.Name()
}

func (w *writer) file() []byte {
	var file bytes.Buffer
	file.WriteString("// Code generated by testscripts/released/generate from the released source. DO NOT EDIT.\n\n")
	file.WriteString("package goapi\n\nimport (\n\"testing\"\n")
	for _, path := range slices.Sorted(maps.Keys(w.imports)) {
		fmt.Fprintf(&file, "%q\n", path)
	}
	fmt.Fprintf(&file, ")\n\nfunc TestConstants(t *testing.T) {\n%s}\n%s", &w.constants, &w.declarations)
	return file.Bytes()
}
