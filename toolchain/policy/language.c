#include "toolchain/policy/language.h"

#include <string.h>

#include "base/mem.h"
#include "base/path.h"
#include "base/word_list.h"

static const struct language languages[] = {
    {"c", ".c", ".i .s ", LANGUAGE_SOURCE, false},
    {"c++", ".cc .cpp .cxx .c++ .cp .C .CPP", ".ii .s ", LANGUAGE_SOURCE, true},
    {"objective-c", ".m", ".mi .s ", LANGUAGE_SOURCE, false},
    {"objective-c++", ".mm .M", ".mii .s ", LANGUAGE_SOURCE, true},
    {"cpp-output", ".i", ".s ", LANGUAGE_SOURCE, false},
    {"c++-cpp-output", ".ii", ".s ", LANGUAGE_SOURCE, true},
    {"objective-c-cpp-output", ".mi", ".s ", LANGUAGE_SOURCE, false},
    {"objc-cpp-output", "", ".s ", LANGUAGE_SOURCE, false},
    {"objective-c++-cpp-output", ".mii", ".s ", LANGUAGE_SOURCE, true},
    {"objc++-cpp-output", "", ".s ", LANGUAGE_SOURCE, true},
    {"assembler", ".s", "", LANGUAGE_SOURCE, false},
    {"assembler-with-cpp", ".S .sx", ".s ", LANGUAGE_SOURCE, false},
    {"c-header", ".h", "", LANGUAGE_HEADER, false},
    {"c++-header", ".hh .hpp .hxx .h++ .hp .H .HPP .tcc", "", LANGUAGE_HEADER, true},
    {"objective-c-header", "", "", LANGUAGE_HEADER, false},
    {"objective-c++-header", "", "", LANGUAGE_HEADER, true},
    {"c++-module", ".cppm .ccm .cxxm .c++m .ixx", "", LANGUAGE_MODULE, true},
    {"c++-system-header", "", "", LANGUAGE_SEARCHED_HEADER, true},
    {"c++-user-header", "", "", LANGUAGE_SEARCHED_HEADER, true},
    {"c++-header-unit-header", "", "", LANGUAGE_HEADER, true},
    {"lto", "", ".s ", LANGUAGE_SOURCE, false},
    {"pcm", ".pcm", "", LANGUAGE_MODULE, true},
    {"f77", ".f .for .ftn", ".s ", LANGUAGE_SOURCE, false},
    {"f77-cpp-input", ".F .FOR .FTN .fpp .FPP", ".f90 .fi .s ", LANGUAGE_SOURCE, false},
    {"f95", ".f90 .f95 .f03 .f08", ".s ", LANGUAGE_SOURCE, false},
    {"f95-cpp-input", ".F90 .F95 .F03 .F08", ".f90 .fii .s ", LANGUAGE_SOURCE, false},
};

static const struct language foreign = {"", "", "", LANGUAGE_FOREIGN, false};

const char *language_suffix(const char *path)
{
    const char *name = path_name(path), *dot = strrchr(name, '.');
    return dot ? dot : name + strlen(name);
}

char *language_without_suffix(const char *path)
{
    return mem_copy_bytes(path, (size_t)(language_suffix(path) - path));
}

const struct language *language_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (!strcmp(languages[i].name, name))
            return &languages[i];
    return &foreign;
}

const struct language *language_of_file(const char *path)
{
    const char *suffix = language_suffix(path);
    for (size_t i = 0; i < COUNT_OF(languages); i++)
        if (word_is_in(suffix, languages[i].suffixes))
            return &languages[i];
    return &foreign;
}

bool language_is_header(const struct language *language)
{
    return language->role == LANGUAGE_HEADER || language->role == LANGUAGE_SEARCHED_HEADER;
}

bool language_is_fortran(const struct language *language)
{
    return word_is_in(language->name, "f77* f95*");
}

bool language_is_for_linker(const char *path)
{
    return word_is_in(language_suffix(path), ".o .a .so .lo .obj .lib .ld .lds") ||
           strstr(path_name(path), ".so.");
}

bool language_is_compiled(const char *path)
{
    return word_is_in(language_suffix(path),
                      ".gch .pch .gcm .pcm .cmi .bmi .gcda .profdata .afdo") ||
           strstr(path, ".gch/") || strstr(path, ".pch/");
}

bool language_is_source_text(const char *path)
{
    const struct language *language = language_of_file(path);
    return (language != &foreign && !language_is_fortran(language)) ||
           word_is_in(language_suffix(path), ".inc .inl .ipp .tpp .txx .def .gch .pch .gcm");
}
