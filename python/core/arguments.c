#include "arguments.h"

#include "gather.h"
#include "numbers.h"

#include <string.h>

/* Device memory is seldom so low. A view into storage that PyTorch has freed is its offset alone. */
#define LOW_ADDRESS (UINT64_C(1) << 40)

/* A value on its way: what it is, what it is for, and where its bytes go. */
struct passing {
    struct launch *launch;
    Py_ssize_t index;
    const struct parameter *parameter;
    char *out;
};

static bool convert(const struct passing *passing);

static struct argument *argument_of(const struct passing *passing)
{
    return &passing->launch->arguments[passing->index];
}

/* ---- Refusals ---- */

/* Calls a method of the Signature, and takes over the reference to the detail. */
COLD static PyObject *ask_signature(const struct passing *passing, const char *method, const char *problem,
                                    PyObject *detail)
{
    PyObject *source = passing->parameter->source;
    return PyObject_CallMethod(passing->launch->signature->source, method, "NOOsN",
                               gather_path(passing->launch, passing->index), source ? source : Py_None,
                               argument_of(passing)->object, problem, detail);
}

/* _refusals.py has the words for each problem. */
COLD static bool refuse_with(const struct passing *passing, const char *problem, PyObject *detail)
{
    return raise_object(ask_signature(passing, "refusal", problem, detail));
}

COLD static bool refuse(const struct passing *passing, const char *problem)
{
    return refuse_with(passing, problem, Py_NewRef(Py_None));
}

/* ---- Pointers ---- */

static bool may_be_pointer(const struct parameter *parameter)
{
    return (parameter->type & KILN_TYPE_POINTER) ||
           (parameter->type == KILN_TYPE_UNKNOWN && (!parameter->size || parameter->size == sizeof(void *)));
}

static bool dtype_fits(const struct parameter *parameter, uint32_t dtype)
{
    uint32_t bytes = DTYPE_BYTES(dtype);
    bool takes_bytes = parameter->flags & TAKES_BYTES;
    if (parameter->dtypes[0])
        return dtype == parameter->dtypes[0] || dtype == parameter->dtypes[1] || dtype == DTYPE_NONE ||
               (takes_bytes && dtype == DTYPE_UINT8) ||
               ((takes_bytes || (parameter->type & KILN_TYPE_LANES_MASK)) && DTYPE_KIND(dtype) == DTYPE_RECORD &&
                bytes == parameter->pointee_size);
    /* Most libraries have no records, so a struct may also span several plain elements. */
    return !parameter->pointee_size || parameter->pointee_size == bytes || dtype == DTYPE_NONE ||
           (bytes && DTYPE_KIND(dtype) != DTYPE_RECORD && parameter->pointee_size % bytes == 0);
}

COLD static bool locate(const struct passing *passing, uint64_t address, int *device)
{
    return device_of(passing->launch->signature->cache, address, device);
}

/* PyTorch says that a pinned tensor is on the host. The host may use it again at once, so the caller waits. */
COLD static bool check_doubtful_memory(const struct passing *passing, struct array *array)
{
    struct launch *launch = passing->launch;
    int device = ON_HOST;
    if (array->address && !locate(passing, array->address, &device))
        return false;
    if (array->device != ON_HOST) {
        array->unallocated |= array->address && device == ON_HOST;
        return true;
    }
    launch->has_addresses = true;
    launch->extras.flags |= launch->keywords.has_stream ? 0 : KILN_THEN_WAIT;
    return device != ON_HOST || refuse(passing, "host");
}

static bool check_array(const struct passing *passing)
{
    struct launch *launch = passing->launch;
    struct argument *argument = argument_of(passing);
    struct array *array = &argument->array;
    const struct parameter *parameter = passing->parameter;
    bool may_write = !(parameter->type & KILN_TYPE_CONST) && !argument->is_only_read;

    if (RARE(array->device == ON_HOST || array->address < LOW_ADDRESS) && !check_doubtful_memory(passing, array))
        return false;
    if (RARE(array->device != launch->device && array->device >= 0))
        return refuse_with(passing, "device",
                           Py_BuildValue("iiN", array->device, launch->device, gather_path(launch, launch->device_by)));
    if (RARE(!dtype_fits(parameter, array->dtype)))
        return refuse_with(passing, "dtype", PyLong_FromUnsignedLong(array->dtype));
    if (RARE(DTYPE_KIND(array->dtype) == DTYPE_RECORD) &&
        !discard(ask_signature(passing, "check_records", "", Py_NewRef(Py_None))))
        return false;
    if (RARE(array->negated || array->conjugate))
        return refuse(passing, array->negated ? "negated" : "conjugate");
    if (RARE(array->unallocated))
        return refuse(passing, "unallocated");
    if (RARE(array->strided && !launch->keywords.strided))
        return refuse(passing, "strided");
    if (RARE(array->is_copy && may_write))
        return refuse(passing, "copy");
    if (RARE(array->read_only && may_write && parameter->type != KILN_TYPE_UNKNOWN))
        return refuse(passing, "read-only");
    launch->extras.flags |= RARE(array->is_copy) ? KILN_THEN_WAIT : 0;
    argument->written = may_write && !array->read_only;
    return true;
}

static bool pass_address(const struct passing *passing, uint64_t address)
{
    uint32_t alignment = passing->parameter->pointee_alignment;
    if (RARE(alignment && (address & (alignment - 1))))
        return refuse_with(passing, "alignment", PyLong_FromUnsignedLongLong(address));
    memcpy(passing->out, &address, sizeof address);
    if (RARE(!passing->parameter->size))
        passing->launch->converted[passing->index].size = sizeof address;
    return true;
}

/* For an address that comes with no library. */
static bool note_address(const struct passing *passing, uint64_t address)
{
    struct launch *launch = passing->launch;
    int device = ANY_DEVICE;
    launch->has_addresses |= address != 0;
    if (launch->device == ANY_DEVICE && address && !locate(passing, address, &device))
        return false;
    if (device >= 0) {
        launch->device = device;
        launch->device_by = passing->index;
    }
    return true;
}

/* ---- Values ---- */

__attribute__((noinline)) static enum conversion convert_address(const struct passing *passing, PyObject *object)
{
    uint64_t address = 0;
    if (PyBool_Check(object))
        return WRONG_TYPE;
    enum conversion result = object == Py_None ? CONVERTED : number_convert(object, KILN_TYPE_UINT64, &address);
    if (result != CONVERTED)
        return result;
    argument_of(passing)->array.address = address;
    /* The library asks the driver whose memory it is. */
    if (address && argument_of(passing)->parent < 0)
        passing->launch->converted[passing->index].flags |= KILN_ARG_DEVICE_POINTER;
    return note_address(passing, address) && pass_address(passing, address) ? CONVERTED : CONVERSION_RAISED;
}

/* Python checks a record against the struct, and gives a copy of its bytes with the addresses among them. */
COLD static bool convert_bytes(const struct passing *passing, size_t size)
{
    PyObject *found = ask_signature(passing, "record", "", PyLong_FromSize_t(size)), *bytes = NULL, *addresses = NULL;
    bool converted = found && PyArg_ParseTuple(found, "SO!", &bytes, &PyList_Type, &addresses);
    passing->launch->has_addresses = true;
    for (Py_ssize_t i = 0; converted && i < PyList_Size(addresses); i++) {
        uint64_t address;
        converted = take_integer(PySequence_GetItem(addresses, i), &address) && note_address(passing, address);
    }
    if (converted && size) {
        memcpy(passing->out, PyBytes_AsString(bytes), size);
    } else if (converted) {
        Py_XDECREF(argument_of(passing)->bytes);
        argument_of(passing)->bytes = Py_NewRef(bytes);
        passing->launch->converted[passing->index].value = PyBytes_AsString(bytes);
        passing->launch->converted[passing->index].size = (uint32_t)PyBytes_Size(bytes);
    }
    Py_XDECREF(found);
    return converted;
}

/* A function's address is no memory. It is read from a variable, as a number or as bytes. */
COLD static enum conversion convert_code(const struct passing *passing, PyObject *object)
{
    uint64_t address = 0;
    enum conversion result = object == Py_None ? CONVERTED : number_convert(object, KILN_TYPE_UINT64, &address);
    memcpy(passing->out, &address, sizeof address);
    if (result == WRONG_TYPE && PyObject_CheckBuffer(object))
        return convert_bytes(passing, sizeof address) ? CONVERTED : CONVERSION_RAISED;
    return result;
}

static enum conversion convert_plain(const struct passing *passing, PyObject *object)
{
    uint32_t type = passing->parameter->type, element = type & KILN_TYPE_ELEMENT_MASK;
    if (RARE(passing->parameter->flags & IS_CODE))
        return convert_code(passing, object);
    if ((type & KILN_TYPE_POINTER) || (object == Py_None && may_be_pointer(passing->parameter)))
        return convert_address(passing, object);
    if (!element_size(element))
        return convert_bytes(passing, passing->parameter->size) ? CONVERTED : CONVERSION_RAISED;
    return type & KILN_TYPE_LANES_MASK ? vector_convert(object, type, passing->out)
                                       : number_convert(object, element, passing->out);
}

/* Tries again with what a scalar of NumPy or ctypes holds. A vector may also come as bytes. */
COLD static enum conversion convert_wrapped(const struct passing *passing)
{
    PyObject *object = argument_of(passing)->object, *plain = call_with(hooks.plain_value, object);
    uint32_t type = passing->parameter->type;
    if (!plain)
        return CONVERSION_RAISED;
    enum conversion result = convert_plain(passing, plain);
    if (result == WRONG_TYPE && (type & KILN_TYPE_LANES_MASK) && !(type & KILN_TYPE_POINTER) && plain == object)
        result = convert_bytes(passing, passing->parameter->size) ? CONVERTED : CONVERSION_RAISED;
    Py_DECREF(plain);
    return result;
}

static bool convert_value(const struct passing *passing)
{
    enum conversion result = convert_plain(passing, argument_of(passing)->object);
    if (RARE(result == WRONG_TYPE))
        result = convert_wrapped(passing);
    if (RARE(result == WRONG_TYPE || result == OUT_OF_RANGE))
        return refuse(passing, result == WRONG_TYPE ? "type" : "range");
    return result == CONVERTED;
}

/* ---- Dicts and lists ---- */

/* The keys are most often the very strings of the names, and in their order. */
static const struct parameter *find_field(const struct parameter *whole, PyObject *key, uint32_t likely)
{
    if (likely < whole->field_count && whole->fields[likely].name == key)
        return &whole->fields[likely];
    for (uint32_t i = 0; i < whole->field_count; i++)
        if (whole->fields[i].name == key)
            return &whole->fields[i];
    for (uint32_t i = 0; i < whole->field_count && PyUnicode_Check(key); i++)
        if (PyUnicode_Compare(whole->fields[i].name, key) == 0)
            return &whole->fields[i];
    return NULL;
}

/* Lists within the list are the further bounds, unless an element itself takes a list. */
static bool convert_elements(const struct passing *passing, uint32_t *done, int depth)
{
    const struct parameter *element = passing->parameter;
    const struct argument *list = argument_of(passing), *all = passing->launch->arguments;
    uint32_t row_size = 0;
    bool is_vector = element->type & KILN_TYPE_LANES_MASK && !(element->type & KILN_TYPE_POINTER);
    for (Py_ssize_t i = list->first; i < list->first + list->count; i++) {
        struct passing item = {passing->launch, i, element, passing->out};
        bool holds_lists = all[i].reading == READ_LIST && all[i].count > 0 && all[all[i].first].reading == READ_LIST;
        uint32_t start = *done;
        if (all[i].reading == READ_LIST && (!is_vector || holds_lists) && depth < KILN_MAX_RANK) {
            if (!convert_elements(&item, done, depth + 1))
                return false;
        } else if (all[i].object == Py_Ellipsis && depth == 1 && row_size <= 1 && i + 1 == list->first + list->count) {
            *done = *done < element->count ? element->count : *done; /* the rest stays zero */
            return true;
        } else {
            item.out += (size_t)*done * element->size;
            if ((*done)++ < element->count && !convert(&item))
                return false;
        }
        if (i > list->first && *done - start != row_size)
            return refuse(passing, "ragged");
        row_size = *done - start;
    }
    return true;
}

COLD static bool convert_array_field(const struct passing *passing)
{
    uint32_t done = 0;
    argument_of(passing)->parameter = passing->parameter;
    if (argument_of(passing)->reading != READ_LIST)
        return convert_bytes(passing, (size_t)passing->parameter->size * passing->parameter->count);
    return convert_elements(passing, &done, 1) &&
           (done == passing->parameter->count || refuse_with(passing, "count", PyLong_FromUnsignedLong(done)));
}

/* Python says what is wrong with the keys, if anything is: a union takes one of its fields. */
COLD static bool check_keys(const struct passing *passing)
{
    const struct argument *dict = argument_of(passing);
    PyObject *keys = PyList_New(0);
    for (Py_ssize_t i = dict->first; keys && i < dict->first + dict->count; i++)
        if (PyList_Append(keys, passing->launch->arguments[i].key) < 0)
            Py_CLEAR(keys);
    return keys && discard(ask_signature(passing, "check_keys", "", keys));
}

__attribute__((noinline)) static bool convert_dict(const struct passing *passing)
{
    const struct parameter *whole = passing->parameter;
    const struct argument *dict = argument_of(passing);
    bool is_in_doubt = whole->flags & HAS_OVERLAPS, has_rest = false;
    uint32_t likely = 0;
    if (RARE(whole->flags & KILN_FIELD_PARTIAL))
        return refuse(passing, "partial");
    memset(passing->out, 0, whole->size);
    for (Py_ssize_t i = dict->first; i < dict->first + dict->count; i++) {
        const struct argument *entry = &passing->launch->arguments[i];
        const struct parameter *field = find_field(whole, entry->key, likely);
        if (RARE(!field)) {
            has_rest = entry->key == Py_Ellipsis && PyLong_CheckExact(entry->object) && PyObject_Not(entry->object);
            if (!has_rest)
                return refuse_with(passing, "key", Py_NewRef(entry->key));
            continue;
        }
        struct passing inner = {passing->launch, i, field, passing->out + field->offset};
        likely = (uint32_t)(field - whole->fields) + 1;
        if (RARE(!(RARE(field->flags & KILN_FIELD_ARRAY) ? convert_array_field(&inner) : convert(&inner))))
            return false;
    }
    return !RARE(is_in_doubt || (dict->count != whole->field_count && !has_rest)) || check_keys(passing);
}

static char *make_room(struct argument *argument, size_t size)
{
    Py_XDECREF(argument->bytes);
    argument->bytes = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)size);
    return argument->bytes ? PyBytes_AsString(argument->bytes) : NULL;
}

/* The library puts the addresses in device memory, for as long as the launch takes. */
COLD static bool convert_table(const struct passing *passing)
{
    struct argument *list = argument_of(passing);
    kiln_launch_extras *extras = &passing->launch->extras;
    size_t size = (size_t)list->count * sizeof(uint64_t);
    memset(passing->out, 0, sizeof(uint64_t));
    if (size == 0)
        return true;
    char *table = make_room(list, size);
    for (Py_ssize_t i = 0; table && i < list->count; i++)
        if (!convert(&(struct passing){passing->launch, list->first + i, passing->parameter->fields,
                                       table + i * sizeof(uint64_t)}))
            return false;
    kiln_upload *uploads =
        table ? PyMem_Realloc((void *)extras->uploads, (extras->upload_count + 1) * sizeof *uploads) : NULL;
    if (!uploads)
        return table && PyErr_NoMemory();
    uploads[extras->upload_count++] = (kiln_upload){table, size, passing->out};
    extras->uploads = uploads;
    return true;
}

static bool is_table(const struct parameter *parameter)
{
    return (parameter->type & KILN_TYPE_POINTER) && parameter->field_count == 1 &&
           (parameter->fields->type & KILN_TYPE_POINTER) && !(parameter->fields->flags & KILN_FIELD_ARRAY);
}

/* ---- Any argument ---- */

static bool convert(const struct passing *passing)
{
    struct argument *argument = argument_of(passing);
    const struct parameter *parameter = passing->parameter;
    argument->parameter = parameter;
    if (argument->reading == READ_NO_ARRAY)
        return convert_value(passing);
    if (!RARE(argument->reading != READ_ARRAY || !may_be_pointer(parameter) || (parameter->flags & IS_CODE)))
        return check_array(passing) && pass_address(passing, argument->array.address);
    if (argument->reading == READ_DICT && (parameter->type & ~KILN_TYPE_CONST) == KILN_TYPE_OTHER)
        return convert_dict(passing);
    if (argument->reading == READ_LIST && is_table(parameter))
        return convert_table(passing);
    if (argument->reading == READ_FAILED)
        return refuse_with(passing, "unreadable", Py_NewRef(argument->array.keep));
    /* An array on the host can hold a struct, or a number. */
    if (argument->reading == READ_ARRAY && argument->array.device != ON_HOST)
        return refuse(passing, "not a pointer");
    return convert_value(passing);
}

bool arguments_convert(struct launch *launch)
{
    static const struct parameter unknown;
    const struct signature *signature = launch->signature;
    if (RARE(launch->count != signature->count && signature->count >= 0))
        return raise_object(PyObject_CallMethod(signature->source, "wrong_count", "n", launch->count));

    launch->extras.upload_count = 0;
    for (Py_ssize_t i = 0; i < launch->count; i++) {
        const struct parameter *parameter = signature->count >= 0 ? &signature->parameters[i] : &unknown;
        struct argument *argument = &launch->arguments[i];
        char *out =
            RARE(parameter->size > sizeof argument->value) ? make_room(argument, parameter->size) : argument->value;
        /* The signature is a fallback's, if there is one. The library then checks the types against the code that runs.
         */
        launch->converted[i] =
            (kiln_arg){out, parameter->size, launch->keywords.fallback ? parameter->type : KILN_TYPE_UNKNOWN};
        if (RARE(!out || !convert(&(struct passing){launch, i, parameter, out})))
            return false;
    }
    return true;
}
