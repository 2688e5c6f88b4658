/* Run-length masks: check and measure them, count their shared pixels, and make them from pixels and from polygons.
 *
 * shapes/rle.py describes the text. A pixel's place is its column times the height, plus its row. An edge is a place
 * whose pixel differs from the one before it, and the pixel before the first is background.
 *
 * No argument is trusted. Only the last part of this file touches Python objects; the rest runs without the GIL.
 */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define MOST_PIXELS ((int64_t)1 << 29) /* Just above limits.MASK_PIXELS. */
#define MOST_COORDINATE 1e8            /* As limits.COORDINATE. */
#define LONGEST_NUMBER 6
#define MALFORMED (-4 * MOST_PIXELS) /* Added to any run, it gives no run. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

/* A growing list. If memory runs out, it keeps what it has and is marked as failed. */
typedef struct {
    int64_t *items;
    size_t count, room;
    bool failed;
} List;

static bool reserve(List *list, size_t room) {
    if (room > list->room) {
        int64_t *items = room < SIZE_MAX / 16 ? realloc(list->items, room * sizeof *items) : NULL;
        if (!items) {
            list->failed = true;
            return false;
        }
        list->items = items;
        list->room = room;
    }
    return true;
}

static inline void append(List *list, int64_t item) {
    if (list->count < list->room || (!list->failed && reserve(list, 2 * list->room + 512)))
        list->items[list->count++] = item;
}

/* Two numbers from 0 to MOST_PIXELS as one, which sorts by the first and then by the second. */
static inline int64_t pair(int64_t first, int64_t second) { return first << 32 | second; }
static inline int64_t first_of(int64_t both) { return both >> 32; }
static inline int64_t second_of(int64_t both) { return both & UINT32_MAX; }

static int compare(const void *one, const void *other) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
    return (a > b) - (a < b);
}

/* ---- Reading text ---- */

typedef struct {
    const unsigned char *at, *end;
} Text;

/* A number's last group carries its sign. */
static inline int64_t last_group(unsigned group) { return (int64_t)(group ^ 16) - 16; }

static inline int64_t read_number(Text *text) {
    int64_t number = 0;
    for (int shift = 0; shift < 5 * LONGEST_NUMBER && text->at < text->end; shift += 5) {
        unsigned group = *text->at++ - (unsigned)'0';
        if (group < 32) return number + last_group(group) * ((int64_t)1 << shift);
        if (group > 63) break;
        number += (int64_t)(group - 32) << shift;
    }
    return MALFORMED;
}

static inline bool is_length(int64_t run) { return (uint64_t)run <= (uint64_t)MOST_PIXELS; }

/* Steps through the runs of the object. `place` is where the next one starts, and -1 if the text is malformed. */
typedef struct {
    Text text;
    int64_t place, length, gap;
} Runs;

static inline Runs runs_of(Text text) {
    int64_t place = read_number(&text);
    return (Runs){text, is_length(place) ? place : -1, 0, 0};
}

static inline bool next_run(Runs *runs, int64_t *start) {
    if (runs->place < 0 || runs->text.at == runs->text.end) return false;
    *start = runs->place;
    const unsigned char *at = runs->text.at;
    if (runs->text.end - at >= 2 && ((at[0] - (unsigned)'0') | (at[1] - (unsigned)'0')) < 32) { /* The usual case. */
        runs->length += last_group(at[0] - (unsigned)'0');
        runs->gap += last_group(at[1] - (unsigned)'0');
        runs->text.at += 2;
    } else {
        runs->length += read_number(&runs->text);
        runs->gap = runs->text.at < runs->text.end ? runs->gap + read_number(&runs->text) : 0;
    }
    runs->place += runs->length + runs->gap;
    if ((runs->length | runs->gap) >= 0 && runs->place <= MOST_PIXELS) return true;
    runs->place = -1;
    return false;
}

static int64_t area_of(Text text, int64_t pixels) {
    int64_t area = 0, start;
    Runs runs = runs_of(text);
    while (next_run(&runs, &start)) area += runs.length;
    return runs.place >= 0 && runs.place == pixels ? area : -1;
}

/* Fill in the left, top, width and height of the object. They are 0 if there is none, or the text is malformed. */
static void box_of(Text text, int64_t height, int64_t *box) {
    int64_t first = -1, last = 0, top = height, bottom = 0, start;
    Runs runs = runs_of(text);
    while (0 < height && height <= MOST_PIXELS && next_run(&runs, &start)) {
        if (!runs.length) continue;
        int64_t row = (uint32_t)start % (uint32_t)height;
        top = row + runs.length > height ? 0 : LESSER(top, row); /* It may go on in the next column. */
        bottom = GREATER(bottom, LESSER(row + runs.length, height));
        first = first < 0 ? start : first;
        last = start + runs.length - 1;
    }
    memset(box, 0, 4 * sizeof *box);
    if (first < 0 || runs.place < 0) return;
    box[0] = first / height;
    box[1] = top;
    box[2] = last / height - first / height + 1;
    box[3] = bottom - top;
}

/* Fails if the text is malformed, or has an empty run after the first. */
static bool read_edges(Text text, List *edges) {
    int64_t start, stop = -1;
    Runs runs = runs_of(text);
    edges->count = 0;
    while (next_run(&runs, &start)) {
        if (start == stop || !runs.length) return false;
        append(edges, start);
        append(edges, stop = start + runs.length);
    }
    return runs.place >= 0 && !edges->failed;
}

/* `spare` says how many pixels of each mask may lie outside the other. Once more do, this gives up and returns 0. So
 * for masks whose extents are far apart, only the start of the text is read. */
static int64_t shared_with(Text text, const List *edges, const int64_t *spare) {
    const int64_t *edge = edges->items;
    int64_t shared = 0, read = 0, passed = 0, start;
    size_t ahead = 0, count = edges->count;
    Runs runs = runs_of(text);
    while (ahead < count && next_run(&runs, &start)) {
        int64_t stop = start + runs.length;
        for (; ahead < count && edge[ahead + 1] <= start; ahead += 2) passed += edge[ahead + 1] - edge[ahead];
        for (size_t i = ahead; i < count && edge[i] < stop; i += 2)
            shared += LESSER(stop, edge[i + 1]) - GREATER(start, edge[i]);
        read += runs.length;
        if (read - shared > spare[0] || passed - shared > spare[1]) return 0;
    }
    return runs.place < 0 ? -1 : shared;
}

/* ---- Writing text ---- */

/* The edges ascend, from 0 up to `pixels`. `text` has room for one number more than there are edges. */
static size_t write_text(const int64_t *edges, size_t count, int64_t pixels, char *text) {
    size_t size = 0;
    int64_t place = 0, earlier[2] = {0, 0};
    for (size_t i = 0; place < pixels; i++) {
        int64_t run = (i < count ? edges[i] : pixels) - place, number = run - earlier[i % 2];
        earlier[i % 2] = i ? run : 0;
        place += run;
        for (; number < -16 || number > 15; number = (number - (number & 31)) / 32)
            text[size++] = (char)('0' + 32 + (number & 31));
        text[size++] = (char)('0' + (number & 31));
    }
    return size;
}

/* Turn pairs of a column and a row into places, in ascending order. Counting puts them into their columns. */
static void sort_places(const List *found, int64_t height, List *places) {
    int64_t left = MOST_PIXELS, right = 0;
    places->count = 0;
    places->failed |= found->failed;
    if (!found->count || !reserve(places, found->count)) return;
    for (size_t i = 0; i < found->count; i++) {
        left = LESSER(left, first_of(found->items[i]));
        right = GREATER(right, first_of(found->items[i]));
    }
    size_t columns = (size_t)(uint32_t)(right - left) + 1, *ends = calloc(columns + 1, sizeof *ends);
    if (!ends) {
        places->failed = true;
        return;
    }
    for (size_t i = 0; i < found->count; i++) ends[first_of(found->items[i]) - left + 1]++;
    for (size_t x = 1; x < columns; x++) ends[x] += ends[x - 1];
    for (size_t i = 0; i < found->count; i++) {
        int64_t x = first_of(found->items[i]);
        places->items[ends[x - left]++] = x * height + second_of(found->items[i]);
    }
    for (size_t x = 0, start = 0; x < columns; start = ends[x++]) {
        int64_t *column = places->items + start;
        size_t count = ends[x] - start, sorted = 1;
        while (sorted < count && column[sorted - 1] <= column[sorted]) sorted++;
        if (sorted < count && count > 16) qsort(column, count, sizeof *column, compare);
        for (; sorted < count; sorted++) {
            int64_t place = column[sorted];
            size_t i = sorted;
            for (; i && column[i - 1] > place; i--) column[i] = column[i - 1];
            column[i] = place;
        }
    }
    places->count = found->count;
    free(ends);
}

/* ---- Pixels ---- */

/* Compare each row with the one above it, so that memory is read once and in order. */
static void find_edges(const unsigned char *pixels, size_t height, size_t width, List *edges) {
    List found = {0};
    const unsigned char *last = pixels + (height - 1) * width;
    for (size_t x = 0; x < width; x++)
        if (!pixels[x] != !(x && last[x - 1])) append(&found, pair((int64_t)x, 0));
    for (size_t y = 1; y < height; y++) {
        const unsigned char *row = pixels + y * width, *above = row - width;
        if (!memcmp(row, above, width)) continue;
        for (size_t start = 0; start < width; start += 8) {
            if (start + 8 <= width && !memcmp(row + start, above + start, 8)) continue;
            for (size_t x = start; x < LESSER(start + 8, width); x++)
                if (!row[x] != !above[x]) append(&found, pair((int64_t)x, (int64_t)y));
        }
    }
    sort_places(&found, (int64_t)height, edges);
    free(found.items);
}

/* ---- Polygons ----
 *
 * COCO's pixels are those of an outline that is traced on a grid five times as fine, one step at a time along each
 * side's longer axis. Where it steps between the fine columns 5x + 2 and 5x + 3, column x has an edge, at the upper of
 * the two points. Only those steps are worked out here. Rounding is towards zero, as in pycocotools.
 */

static inline int64_t to_fine(double coordinate) { return (int64_t)(5 * coordinate + 0.5); }
static inline int64_t along(int64_t start, double slope, int64_t steps) {
    return (int64_t)((double)start + slope * (double)steps + 0.5);
}

/* Count the steps down a steep side until it has passed between the fine column `middle` and the next. */
static int64_t steps_to_cross(int64_t start, double slope, int64_t middle, int64_t most) {
    double guess = ((double)(middle - start) + 0.5) / slope + 1;
    int64_t steps = guess < 1 ? 1 : guess > (double)most ? most : (int64_t)guess;
    while (steps > 1 && (along(start, slope, steps - 1) > middle) == (slope > 0)) steps--;
    while (steps < most && (along(start, slope, steps) > middle) != (slope > 0)) steps++;
    return steps;
}

static void cross_side(const int64_t *one, const int64_t *other, int64_t height, int64_t width, List *found) {
    int64_t left = LESSER(one[0], other[0]), right = GREATER(one[0], other[0]);
    if (left == right) return;
    int axis = llabs(other[1] - one[1]) > right - left;
    const int64_t *from = one[axis] < other[axis] ? one : other, *to = from == one ? other : one;
    int64_t length = to[axis] - from[axis];
    double slope = (double)(to[!axis] - from[!axis]) / (double)length;
    for (int64_t x = (GREATER(left, 0) + 2) / 5; x < width && 5 * x + 2 < right; x++) {
        int64_t middle = 5 * x + 2;
        int64_t fine = axis ? from[1] + steps_to_cross(from[0], slope, middle, length) - 1
                            : along(from[1], slope, middle - from[0] + (slope < 0));
        append(found, pair(x, LESSER((GREATER(fine, 0) + 2) / 5, height)));
    }
}

/* `corners` holds x and y on the fine grid, and `ends` says where each polygon stops in it. The mask is their union. */
static void draw_edges(const List *corners, const List *ends, int64_t height, int64_t width, List *edges) {
    List found = {0}, runs = {0};
    for (size_t polygon = 0, start = 0; polygon < ends->count; start = (size_t)ends->items[polygon++]) {
        size_t stop = (size_t)ends->items[polygon];
        found.count = 0;
        for (size_t i = start; i < stop; i += 2)
            cross_side(corners->items + i, corners->items + (i + 2 < stop ? i + 2 : start), height, width, &found);
        sort_places(&found, height, edges);
        for (size_t i = 0; i + 1 < edges->count; i += 2)
            if (edges->items[i] < edges->items[i + 1]) append(&runs, pair(edges->items[i], edges->items[i + 1]));
    }
    if (ends->count > 1 && runs.count) qsort(runs.items, runs.count, sizeof *runs.items, compare);
    edges->count = 0;
    edges->failed |= runs.failed;
    for (size_t i = 0; i < runs.count;) {
        int64_t start = first_of(runs.items[i]), stop = start;
        for (; i < runs.count && first_of(runs.items[i]) <= stop; i++) stop = GREATER(stop, second_of(runs.items[i]));
        append(edges, start);
        append(edges, stop);
    }
    free(found.items);
    free(runs.items);
}

/* ---- Python's side. rle.pyi describes each function. ---- */

static PyObject *refuse(const char *message) {
    PyErr_SetString(PyExc_ValueError, message);
    return NULL;
}

static bool is_size(int64_t height, int64_t width) { return height > 0 && width > 0 && height <= MOST_PIXELS / width; }

/* The characters of some strings or buffers, which stay in place whatever another thread does to their list. */
typedef struct {
    PyObject *owner;
    Text *items;
    Py_buffer *buffers;
    Py_ssize_t count, held;
} Texts;

static bool borrow(PyObject *given, Texts *texts) {
    if (!(texts->owner = PySequence_Tuple(given))) return false;
    texts->count = PyTuple_Size(texts->owner);
    if (!(texts->items = calloc((size_t)texts->count + 1, sizeof(Text)))) return PyErr_NoMemory();
    for (Py_ssize_t i = 0, size = 0; i < texts->count; i++) {
        PyObject *item = PyTuple_GetItem(texts->owner, i);
        const unsigned char *start;
        if (!PyUnicode_Check(item)) {
            if (!texts->buffers && !(texts->buffers = calloc((size_t)texts->count, sizeof(Py_buffer))))
                return PyErr_NoMemory();
            if (PyObject_GetBuffer(item, &texts->buffers[texts->held], PyBUF_SIMPLE)) return false;
            start = texts->buffers[texts->held].buf;
            size = texts->buffers[texts->held++].len;
        } else if (!(start = (const unsigned char *)PyUnicode_AsUTF8AndSize(item, &size))) {
            if (!PyErr_ExceptionMatches(PyExc_UnicodeError)) return false;
            PyErr_Clear(); /* A lone surrogate. The text stays empty, which is malformed too. */
        }
        if (start) texts->items[i] = (Text){start, start + size};
    }
    return true;
}

static void give_back(Texts *texts) {
    while (texts->held) PyBuffer_Release(&texts->buffers[--texts->held]);
    Py_XDECREF(texts->owner);
    free(texts->buffers);
    free(texts->items);
}

/* `place` says which text is meant, and where a part of it starts and stops. A part outside the texts is empty. */
static Text part_of(const Texts *texts, const volatile int64_t *place) {
    int64_t which = place[0], start = place[1], stop = place[2];
    Text whole = which >= 0 && which < texts->count ? texts->items[which] : (Text){NULL, NULL};
    bool is_inside = 0 <= start && start < stop && stop <= whole.end - whole.at;
    return is_inside ? (Text){whole.at + start, whole.at + stop} : (Text){NULL, NULL};
}

static bool holds_numbers(const Py_buffer *buffer, Py_ssize_t count) {
    if (buffer->len == count * 8 && !(count && (uintptr_t)buffer->buf % 8)) return true;
    return refuse("expected an aligned array of int64, with a row for each mask");
}

/* Return the text of these edges, and free them. */
static PyObject *text_of(List *edges, int64_t pixels) {
    char *text = edges->failed ? NULL : malloc((LONGEST_NUMBER + 1) * (edges->count + 1));
    PyObject *result = NULL;
    if (text)
        result = PyUnicode_FromStringAndSize(text, (Py_ssize_t)write_text(edges->items, edges->count, pixels, text));
    else
        PyErr_NoMemory();
    free(text);
    free(edges->items);
    return result;
}

/* A plain float is only read, since a forked worker would otherwise have to copy its page. */
static double number_at(PyObject *list, Py_ssize_t index) {
    PyObject *item = PyList_GetItem(list, index);
    if (!item) return -1;
    if (PyFloat_CheckExact(item)) return PyFloat_AsDouble(item);
    Py_INCREF(item);
    double value = PyFloat_AsDouble(item);
    Py_DECREF(item);
    return value;
}

/* Read lists of x and y. Return the length of their outlines, which is infinite if a point is too far out or NaN. */
static double read_polygons(PyObject *polygons, List *corners, List *ends) {
    double outline = 0;
    if (!PyList_Check(polygons)) return refuse("expected a list of polygons"), 0;
    for (Py_ssize_t i = 0; i < PyList_Size(polygons) && !PyErr_Occurred(); i++) {
        PyObject *numbers = Py_NewRef(PyList_GetItem(polygons, i));
        Py_ssize_t count = PyList_Check(numbers) ? PyList_Size(numbers) : 1;
        double before[2] = {0, 0}, step[2] = {0, 0};
        if (count % 2) refuse("expected a list with x and y of each point");
        for (Py_ssize_t n = 0; count > 0 && count % 2 == 0 && n < count + 2; n++) { /* The first point comes twice. */
            double value = number_at(numbers, n < count ? n : n - count);
            if (value == -1 && PyErr_Occurred()) break;
            if (!(fabs(value) <= MOST_COORDINATE)) outline = INFINITY, value = 0;
            step[n % 2] = fabs(value - before[n % 2]);
            before[n % 2] = value;
            if (n % 2 && n > 1) outline += GREATER(step[0], step[1]);
            if (corners && n < count) append(corners, to_fine(value));
        }
        if (corners) append(ends, (int64_t)corners->count);
        Py_DECREF(numbers);
    }
    return outline;
}

static PyObject *measure(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *strings;
    Py_buffer pixels, areas;
    Texts texts = {0};
    if (!PyArg_ParseTuple(args, "Oy*w*", &strings, &pixels, &areas)) return NULL;
    bool ready = borrow(strings, &texts) && holds_numbers(&pixels, texts.count) && holds_numbers(&areas, texts.count);
    if (ready) {
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t i = 0; i < texts.count; i++)
            ((int64_t *)areas.buf)[i] = area_of(texts.items[i], ((int64_t *)pixels.buf)[i]);
        Py_END_ALLOW_THREADS
    }
    give_back(&texts);
    PyBuffer_Release(&pixels);
    PyBuffer_Release(&areas);
    return ready ? Py_NewRef(Py_None) : NULL;
}

static PyObject *boxes(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *pieces;
    Py_buffer places, heights, filled;
    Texts texts = {0};
    if (!PyArg_ParseTuple(args, "Oy*y*w*", &pieces, &places, &heights, &filled)) return NULL;
    Py_ssize_t count = heights.len / 8;
    bool ready = borrow(pieces, &texts) && holds_numbers(&heights, count) && holds_numbers(&places, 3 * count) &&
                 holds_numbers(&filled, 4 * count);
    if (ready) {
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t i = 0; i < count; i++) {
            Text text = part_of(&texts, (int64_t *)places.buf + 3 * i);
            box_of(text, ((int64_t *)heights.buf)[i], (int64_t *)filled.buf + 4 * i);
        }
        Py_END_ALLOW_THREADS
    }
    give_back(&texts);
    PyBuffer_Release(&places);
    PyBuffer_Release(&heights);
    PyBuffer_Release(&filled);
    return ready ? Py_NewRef(Py_None) : NULL;
}

static PyObject *count_shared(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *first, *second;
    Py_buffer places, spare, shared;
    Texts ones = {0}, others = {0};
    if (!PyArg_ParseTuple(args, "Oy*Oy*w*", &first, &places, &second, &spare, &shared)) return NULL;
    bool ready = borrow(first, &ones) && borrow(second, &others) && holds_numbers(&places, 3 * others.count) &&
                 holds_numbers(&spare, 2 * others.count) && holds_numbers(&shared, others.count);
    if (ready) {
        Py_BEGIN_ALLOW_THREADS
        List edges = {0};
        bool is_read = false;
        for (Py_ssize_t i = 0; i < others.count; i++) {
            Text one = part_of(&ones, (int64_t *)places.buf + 3 * i);
            if (!i || others.items[i].at != others.items[i - 1].at) is_read = read_edges(others.items[i], &edges);
            ((int64_t *)shared.buf)[i] = is_read ? shared_with(one, &edges, (int64_t *)spare.buf + 2 * i) : -1;
        }
        free(edges.items);
        Py_END_ALLOW_THREADS
    }
    give_back(&ones);
    give_back(&others);
    PyBuffer_Release(&places);
    PyBuffer_Release(&spare);
    PyBuffer_Release(&shared);
    return ready ? Py_NewRef(Py_None) : NULL;
}

static PyObject *encode(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer pixels;
    Py_ssize_t height, width;
    List edges = {0};
    if (!PyArg_ParseTuple(args, "y*nn", &pixels, &height, &width)) return NULL;
    bool fits = is_size(height, width) && pixels.len == height * width;
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        find_edges(pixels.buf, (size_t)height, (size_t)width, &edges);
        Py_END_ALLOW_THREADS
    }
    PyBuffer_Release(&pixels);
    return fits ? text_of(&edges, height * width) : refuse("expected one byte for each pixel of a mask");
}

static PyObject *compress(PyObject *Py_UNUSED(module), PyObject *args) {
    Py_buffer given;
    Py_ssize_t pixels;
    List edges = {0};
    if (!PyArg_ParseTuple(args, "y*n", &given, &pixels)) return NULL;
    bool ascend = given.len % 8 == 0 && is_size(pixels, 1);
    for (int64_t i = 0, edge, last = -1; ascend && i < given.len / 8; i++, last = edge) {
        memcpy(&edge, (char *)given.buf + 8 * i, 8);
        ascend = last < edge && edge < pixels;
        append(&edges, edge);
    }
    PyBuffer_Release(&given);
    if (ascend) return text_of(&edges, pixels);
    free(edges.items);
    return refuse("expected ascending places within a mask");
}

static PyObject *outline(PyObject *Py_UNUSED(module), PyObject *polygons) {
    double length = read_polygons(polygons, NULL, NULL);
    return PyErr_Occurred() ? NULL : PyFloat_FromDouble(length);
}

static PyObject *draw(PyObject *Py_UNUSED(module), PyObject *args) {
    PyObject *polygons;
    Py_ssize_t height, width;
    List corners = {0}, ends = {0}, edges = {0};
    if (!PyArg_ParseTuple(args, "Onn", &polygons, &height, &width)) return NULL;
    if (!is_size(height, width)) return refuse("expected the height and width of a mask");
    if (isinf(read_polygons(polygons, &corners, &ends)) && !PyErr_Occurred()) refuse("expected points near the image");
    edges.failed = corners.failed || ends.failed;
    if (!PyErr_Occurred() && !edges.failed) {
        Py_BEGIN_ALLOW_THREADS
        draw_edges(&corners, &ends, height, width, &edges);
        Py_END_ALLOW_THREADS
    }
    free(corners.items);
    free(ends.items);
    return PyErr_Occurred() ? NULL : text_of(&edges, height * width);
}

static PyMethodDef functions[] = {
    {"measure", measure, METH_VARARGS, NULL},
    {"boxes", boxes, METH_VARARGS, NULL},
    {"count_shared", count_shared, METH_VARARGS, NULL},
    {"encode", encode, METH_VARARGS, NULL},
    {"compress", compress, METH_VARARGS, NULL},
    {"outline", outline, METH_O, NULL},
    {"draw", draw, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "rle", .m_methods = functions};

PyMODINIT_FUNC PyInit_rle(void) { return PyModuleDef_Init(&definition); }
