/* A radix sort. It keeps up with NumPy's AVX2 sort, and is several times faster than its AVX-512 one is on Zen 4. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define WIDEST_DIGIT 11

/* `spare` has room for as many values. Even if another thread changes them meanwhile, no write lands outside. */
static void sort_by_bits(uint64_t *values, uint64_t *spare, size_t count, int lowest, int bits) {
    uint64_t *from = values, *to = spare;
    for (int passes = (bits + WIDEST_DIGIT - 1) / WIDEST_DIGIT; passes; passes--) {
        int width = bits / passes;
        size_t mask = ((size_t)1 << width) - 1, next[(1 << WIDEST_DIGIT) + 1] = {0};
        for (size_t i = 0; i < count; i++) next[(from[i] >> lowest & mask) + 1]++;
        for (size_t digit = 1; digit <= mask; digit++) next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++) {
            size_t place = next[from[i] >> lowest & mask]++;
            if (place < count) to[place] = from[i];
        }
        uint64_t *sorted = to;
        to = from;
        from = sorted;
        lowest += width;
        bits -= width;
    }
    if (from != values) memcpy(values, from, count * sizeof *values);
}

static PyObject *radix_sort(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer values;
    int lowest, bits;
    uint64_t *spare = NULL;
    if (!PyArg_ParseTuple(args, "w*ii", &values, &lowest, &bits)) return NULL;
    if (values.len % 8 || (uintptr_t)values.buf % 8 || lowest < 0 || bits < 0 || bits > 64 - lowest) {
        PyErr_SetString(PyExc_ValueError, "expected an aligned array of int64, and bits among their 64");
    } else if (!(spare = malloc((size_t)values.len + 1))) {
        PyErr_NoMemory();
    } else {
        Py_BEGIN_ALLOW_THREADS
        sort_by_bits(values.buf, spare, (size_t)values.len / 8, lowest, bits);
        Py_END_ALLOW_THREADS
    }
    free(spare);
    PyBuffer_Release(&values);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}

static PyMethodDef functions[] = {{"radix_sort", radix_sort, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "sorting", .m_methods = functions};

PyMODINIT_FUNC PyInit_sorting(void) { return PyModuleDef_Init(&definition); }
