#include "options/option_table.h"

#include "base/table.h"
#include "text/word_list.h"

static const struct option_rule rules[] = {
    {"-D --define-macro ", FORM_ATTACHED, OPTION_MACRO},
    {"-I --include-path ", FORM_ATTACHED, OPTION_DIRECTORY},
    {"-U --undefine-macro ", FORM_ATTACHED, OPTION_MACRO},
    {"--std -std ", FORM_VALUE, OPTION_STANDARD},
    {"-isystem --system-include ", FORM_ATTACHED, OPTION_SYSTEM_DIRECTORY},
    {"--pre-include -include ", FORM_VALUE, OPTION_FORCED_INCLUDE},
    {"-arch --gpu-architecture -gencode --generate-code -code --gpu-code ", FORM_VALUE, OPTION_ARCH},
    {"-Xcudafe ", FORM_VALUE, OPTION_FRONT_END},
    {"-Xcompiler --compiler-options ", FORM_VALUE, OPTION_HOST_COMPILER},

    {"--use_fast_math -use_fast_math --use-fast-math -use-fast-math ", FORM_FLAG, OPTION_PASS_LAST},
    {"-lineinfo --generate-line-info ", FORM_FLAG, OPTION_PASS_LAST},
    {"-G --device-debug ", FORM_FLAG, OPTION_PASS_LAST},
    {"-w --disable-warnings ", FORM_FLAG, OPTION_PASS_LAST},
    {"-restrict --restrict ", FORM_FLAG, OPTION_PASS_LAST},
    {"-default-device --device-as-default-execution-space ", FORM_FLAG, OPTION_PASS_LAST},
    {"--extra-device-vectorization -extra-device-vectorization ", FORM_FLAG, OPTION_PASS_LAST},
    {"--device-int128 -device-int128 ", FORM_FLAG, OPTION_PASS_LAST},
    {"--device-float128 -device-float128 ", FORM_FLAG, OPTION_PASS_LAST},
    {"--minimal -minimal ", FORM_FLAG, OPTION_PASS_LAST},
    {"-ewp --extensible-whole-program ", FORM_FLAG, OPTION_PASS_LAST},
    {"--maxrregcount -maxrregcount ", FORM_VALUE, OPTION_PASS_LAST},
    {"--ftz -ftz ", FORM_VALUE, OPTION_PASS_LAST},
    {"--fmad -fmad ", FORM_VALUE, OPTION_PASS_LAST},
    {"--prec-div -prec-div ", FORM_VALUE, OPTION_PASS_LAST},
    {"--prec-sqrt -prec-sqrt ", FORM_VALUE, OPTION_PASS_LAST},
    {"--dopt -dopt ", FORM_VALUE, OPTION_PASS_LAST},
    {"--Ofast-compile -Ofc ", FORM_VALUE, OPTION_PASS_LAST},
    {"--split-compile -split-compile ", FORM_VALUE, OPTION_PASS_LAST},
    {"--jump-table-density -jtd ", FORM_VALUE, OPTION_PASS_LAST},
    {"--optimization-info -opt-info ", FORM_VALUE, OPTION_PASS_LAST},
    {"--warning-as-error ", FORM_VALUE, OPTION_PASS_LAST},
    {"--ptxas-options -Xptxas ", FORM_VALUE, OPTION_PTXAS},
    {"--diag-suppress -diag-suppress --diag_suppress ", FORM_VALUE, OPTION_PASS},
    {"--diag-warn -diag-warn --diag_warning ", FORM_VALUE, OPTION_PASS},
    {"--diag-error -diag-error --diag_error ", FORM_VALUE, OPTION_PASS},

    {"-O -O0 -O1 -O2 -O3 -Os -Og -g --debug -pg --profile -m64 -fPIC -fpic -pthread -shared --shared -Wall -Wextra "
     "--expt-relaxed-constexpr -expt-relaxed-constexpr --expt-extended-lambda -expt-extended-lambda "
     "--extended-lambda -extended-lambda --forward-unknown-to-host-compiler -forward-unknown-to-host-compiler "
     "--forward-unknown-to-host-linker -forward-unknown-to-host-linker --Wno-deprecated-gpu-targets "
     "-Wno-deprecated-gpu-targets --allow-unsupported-compiler -allow-unsupported-compiler --display_error_number "
     "-MD -MMD -MP -v --verbose --keep -keep --save-temps -save-temps --no-compress -no-compress --m64 -t0 -t2 -t4 -t8 "
     "--resource-usage -res-usage --source-in-ptx -src-in-ptx --use-local-env -Wreorder --Wreorder "
     "--Wno-deprecated-declarations -Wext-lambda-captures-this --Wext-lambda-captures-this "
     "-g1 -g2 -g3 -ggdb -pipe -pedantic -Wpedantic -fopenmp -fPIE -march -mtune -fvisibility "
     "--generate-dependencies-with-compile --generate-nonsystem-dependencies-with-compile "
     "--generate-dependency-targets --objdir-as-tempdir -objtemp --forward-unknown-opts -forward-unknown-opts "
     "--no-exceptions -noeh --Wdefault-stream-launch -Wdefault-stream-launch --Wmissing-launch-bounds "
     "-Wmissing-launch-bounds --jobserver -jobserver -rdynamic -static-libgcc -static-libstdc++ ",
     FORM_FLAG, OPTION_IDLE},
    {"--optimize -ccbin --compiler-bindir -cudart --cudart -cudadevrt --cudadevrt -x --x -t --threads -Werror --Werror "
     "--default-stream -default-stream -m --machine -MF -MT --keep-dir -keep-dir --compress-mode -compress-mode "
     "--static-global-template-stub -static-global-template-stub --device-entity-has-hidden-visibility "
     "-device-entity-has-hidden-visibility --dependency-output --dependency-target-name --archiver-binary -arbin "
     "--output-directory -odir --host-linker-script -hls --target-directory -target-dir ",
     FORM_OPTIONAL, OPTION_IDLE},
    {"-Xlinker --linker-options -Xfatbin -Xnvlink --nvlink-options -Xarchive --archive-options --library ", FORM_VALUE,
     OPTION_IDLE},
    {"-Wno- ", FORM_ATTACHED, OPTION_IDLE},
    {"-Wl, ", FORM_ATTACHED, OPTION_IDLE},
    {"-L --library-path ", FORM_ATTACHED, OPTION_IDLE},
    {"-lcuda -lcudart -lcudart_static -lcudadevrt -lnvrtc -lcublas -lcurand -lm -ldl -lrt -lpthread "
     "-lcublasLt -lcufft -lcusparse -lcusolver -lcudnn -lcutensor -lcupti -lnccl -lnvJitLink -lnvToolsExt -lnvidia-ml "
     "-lgomp -lstdc++ ",
     FORM_FLAG, OPTION_IDLE},

    {"-pch --pch -pch-verbose --pch-verbose -pch-messages --pch-messages -instantiate-templates-in-pch "
     "--instantiate-templates-in-pch -no-cache --no-cache -modify-stack-limit --modify-stack-limit "
     "-no-source-include --no-source-include -c --compile -cubin --cubin -ptx --ptx -fatbin --fatbin -dc --device-c "
     "-dw --device-w -dlto --dlink-time-opt -lto --lto -gen-opt-lto --gen-opt-lto "
     "-ltoir --ltoir -dlink --device-link -nodlink --no-device-link -link --link -lib --lib ",
     FORM_FLAG, OPTION_OWNED},
    {"-create-pch --create-pch -use-pch --use-pch -pch-dir --pch-dir -rdc --relocatable-device-code -o --output-file ",
     FORM_OPTIONAL, OPTION_OWNED},

    {"-optix-ir --optix-ir -E --preprocess -M -MM -fdevice-syntax-only --fdevice-syntax-only -optf --options-file "
     "-use-bundled-headers --use-bundled-headers ",
     FORM_FLAG, OPTION_REFUSED},

    /* Last, since they would match names above. */
    {"-t ", FORM_NUMBERED, OPTION_IDLE},
    {"-O ", FORM_NUMBERED, OPTION_IDLE},
    {"-l ", FORM_LIBRARY, OPTION_IDLE},
};

static bool has_name(const struct option_rule *rule, const char *name, size_t size)
{
    for (const char *at = rule->names; *at; at = strchr(at, ' ') + 1)
        if (strncmp(at, name, size) == 0 && at[size] == ' ')
            return true;
    return false;
}

/* The size of the rule's name at the start of a word, or 0. */
static size_t match(const struct option_rule *rule, const char *word, size_t size)
{
    if (has_name(rule, word, size))
        return size;
    size_t first = strcspn(rule->names, " ");
    if (strncmp(word, rule->names, first) != 0)
        return 0;
    if (rule->form == FORM_NUMBERED)
        return first + strspn(word + first, "0123456789") == size ? size : 0;
    if (rule->form == FORM_LIBRARY)
        return strcspn(word, "=/*%?<>&|^()[],") >= size && word[size] != '=' ? size : 0;
    return rule->form == FORM_ATTACHED ? first : 0;
}

const struct option_rule *option_rule_find(const char *text, size_t *size)
{
    size_t word_size = strcspn(text, "= \t\r\n");
    for (const struct option_rule *rule = rules; text[0] == '-' && rule < rules + COUNT_OF(rules); rule++) {
        *size = match(rule, text, word_size);
        if (*size > 0)
            return rule;
    }
    *size = word_size;
    return NULL;
}

#define SETS(options, macro, value)                                                                                    \
    {                                                                                                                  \
        options, macro " ", "#undef " macro "\n#define " macro " " value "\n"                                          \
    }
#define CLEARS(options, macro)                                                                                         \
    {                                                                                                                  \
        options, macro " ", "#undef " macro "\n"                                                                       \
    }

/* The first match counts. */
/* clang-format off */
static const struct option_effect effects[] = {
    CLEARS("O0 O=0 optimize=0 ", "__OPTIMIZE__"),
    {"Ofast ffast-math ffinite-math funsafe-math fno-math-errno ",
     "__FAST_MATH__ __FINITE_MATH_ONLY__ __NO_MATH_ERRNO__ __ASSOCIATIVE_MATH__ __RECIPROCAL_MATH__ ", NULL},
    {"Os Oz ", "__OPTIMIZE__ __OPTIMIZE_SIZE__ ", "#define __OPTIMIZE__ 1\n#define __OPTIMIZE_SIZE__ 1\n"},
    SETS("O optimize ", "__OPTIMIZE__", "1"),
    {"rdc=false relocatable-device-code=false ", "", ""},
    SETS("rdc relocatable-device-code dc device-c dlto dlink-time-opt lto ", "__CUDACC_RDC__", "1"),
    SETS("default-stream=per-thread ", "CUDA_API_PER_THREAD_DEFAULT_STREAM", "1"),
    SETS("extended-lambda expt-extended-lambda ", "__CUDACC_EXTENDED_LAMBDA__", "1"),
    SETS("expt-relaxed-constexpr ", "__CUDACC_RELAXED_CONSTEXPR__", "1"),
    {"fopenmp-simd ", "", ""},
    SETS("fopenmp ", "_OPENMP", "201511"),
    SETS("pthread ", "_REENTRANT", "1"),
    {"fopenacc ", "_OPENACC ", NULL},
    {"fno-exceptions no-exceptions noeh ", "__EXCEPTIONS __cpp_exceptions ", NULL},
    {"fno-rtti ", "__GXX_RTTI __cpp_rtti ", NULL},
    {"fsanitize fstack-protector fcf-protection ", "__SANITIZE_* __SSP* __CET__ ", NULL},
    {"m64 m=64 machine=64 mtune mcmodel ", "", ""},
    {"m ", "__AVX* __SSE* __SSSE3__ __MMX* __FMA* __FP_FAST_FMA* __F16C__ __BMI* __POPCNT__ __LZCNT__ __AES__ __VAES__ __SHA* "
           "__PCLMUL__ __VPCLMULQDQ__ __GFNI__ __AMX* __ADX__ __CRC32__ __MOVBE__ __RDRND__ __RDSEED__ __XSAVE* __RTM__ "
           "__BIGGEST_ALIGNMENT__ __ARM_* __znver* __skylake* __haswell* __core* ", NULL},
};
/* clang-format on */

const struct option_effect *option_effect(const char *name_and_value)
{
    const char *text = name_and_value + strspn(name_and_value, "-");
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        for (const char *at = effects[i].options; *at; at = strchr(at, ' ') + 1)
            if (strncmp(text, at, strcspn(at, " ")) == 0)
                return effects[i].directives && !effects[i].directives[0] ? NULL : &effects[i];
    return NULL;
}

bool option_may_set_macro(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        if (word_list_has(effects[i].macros, name, strlen(name)))
            return true;
    return false;
}

bool option_names_a_file(const char *text)
{
    return strstr(text, "-optf") || strstr(text, "-options-file");
}
