import { Box, type BoxProps, Text, type TextProps, useWindowSize } from 'ink';
import { type ReactNode, use } from 'react';
import { createSpan, formatLine, type Line, measureLine, type Style } from '../../reporters/line.ts';
import { AppContext } from '../hooks/app-state.ts';

interface LabelProps {
  /** Untrusted text, or a line from a reporter. */
  children: string | Line;
  styles?: Style[];
  wrap?: TextProps['wrap'];
}

/** Ink's `Text`, with control characters escaped and truncated by default. No other component renders a `Text`. */
export function Label({ children, styles = [], wrap = 'truncate-end' }: LabelProps): ReactNode {
  const line = typeof children === 'string' ? [createSpan(children, ...styles)] : children;
  return <Text wrap={wrap}>{formatLine(line, use(AppContext).hasColor)}</Text>;
}

/** A block from a reporter. A line that is too wide wraps at its own indentation. */
export function Lines({ lines }: { lines: Line[] }): ReactNode {
  return lines.map((line, index) => {
    const textStart = line.findIndex(({ text }) => text.trim() !== '');
    if (textStart === -1) return <Box key={index} flexShrink={0} height={1} />;
    return (
      <Box key={index} flexShrink={0} paddingLeft={measureLine(line.slice(0, textStart))}>
        <Label wrap="wrap">{line.slice(textStart)}</Label>
      </Box>
    );
  });
}

/** Header text that `format` wraps to the window's width, cut to `maxRows` with an ellipsis. */
export function ClampedLines({ format, maxRows }: { format(width: number): Line[]; maxRows: number }): ReactNode {
  // One column is the header's padding, and one is for the ellipsis.
  const lines = format(useWindowSize().columns - 2);
  return lines
    .slice(0, maxRows)
    .map((line, index) => (
      <Label key={index}>{index === maxRows - 1 && lines.length > maxRows ? [...line, createSpan('…')] : line}</Label>
    ));
}

/** An error message, which may have several lines. */
export function ErrorMessage({ message, prefix = '✗' }: { message: string; prefix?: string }): ReactNode {
  return (
    <Box flexShrink={0}>
      <Box flexShrink={0} marginRight={1}>
        <Label styles={['bold', 'red']}>{prefix}</Label>
      </Box>
      <Paragraphs text={message} />
    </Box>
  );
}

/** Each line of `text`, word-wrapped. */
export function Paragraphs({ text }: { text: string }): ReactNode {
  return (
    <Box flexDirection="column">
      {text.split(/\r?\n/).map((line, index) => (
        <Box key={index} flexShrink={0} minHeight={1}>
          <Label wrap="wrap">{line}</Label>
        </Box>
      ))}
    </Box>
  );
}

/** The first row of a screen: `title` in bold, then those of `details` that are set. */
export function Title({ title, details = [] }: { title: string; details?: (string | false | undefined)[] }): ReactNode {
  return (
    <Label>
      {[createSpan(title, 'bold'), ...details.flatMap((detail) => (detail ? createSpan(`  ${detail}`) : []))]}
    </Label>
  );
}

/** Returns the props of a dim border. The caller enables the sides that it needs. */
export function useBorder(): BoxProps {
  const sides = { borderTop: false, borderBottom: false, borderLeft: false, borderRight: false };
  return { borderStyle: 'single', borderDimColor: use(AppContext).hasColor, ...sides };
}

/** A horizontal rule, with `title` at its left end and `status` at its right end. */
export function Divider({ title, status }: { title?: string; status?: string | false }): ReactNode {
  const border = useBorder();
  return (
    <Box flexShrink={0} height={1}>
      {title && <Label>{[createSpan('─ ', 'dim'), createSpan(title, 'bold'), createSpan(' ')]}</Label>}
      <Box flexGrow={1} {...border} borderTop />
      {status && (
        <Box flexShrink={0}>
          <Label>{[createSpan(` ${status} `), createSpan('─', 'dim')]}</Label>
        </Box>
      )}
    </Box>
  );
}
